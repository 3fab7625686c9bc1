"""Experience, buffers and episodes, in NumPy alone."""
