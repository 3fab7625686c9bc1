"""Synthetic players, which cost so little that a benchmark measures the trainer alone."""
