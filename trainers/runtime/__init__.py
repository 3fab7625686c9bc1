"""Compiling, devices and threads, of which the algorithms know nothing."""
