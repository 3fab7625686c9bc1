"""Games made with ML-Agents 0.4, whose protocol calls itself API-4."""
