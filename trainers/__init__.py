"""The training loop, experience and algorithms."""
