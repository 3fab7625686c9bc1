"""Starts, watches and replaces Unity players, and joins them into one pool."""
