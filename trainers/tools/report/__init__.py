"""Writes one HTML page that shows and compares runs, without loading TensorFlow."""
