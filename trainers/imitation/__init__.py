"""Behavioural cloning from demonstrations."""
