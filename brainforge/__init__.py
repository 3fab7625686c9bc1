"""A fast TensorFlow trainer for Unity ML-Agents."""
