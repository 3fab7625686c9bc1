"""The rules of the built-in scenes, with one module for each scene."""
