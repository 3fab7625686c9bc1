"""The checkpoint format and the run's folder: saving and restoring."""
