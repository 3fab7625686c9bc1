"""Networks that score states and actions, and are never exported."""
