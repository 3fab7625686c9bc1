"""Plays policies in a game, and records what happens."""
