"""Compiling, devices and threads. Every trick for speed is here, and none changes a result."""
