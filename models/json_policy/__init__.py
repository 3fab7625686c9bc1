"""Converts actors to JSON policies and back."""
