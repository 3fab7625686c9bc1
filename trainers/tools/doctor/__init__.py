"""Plays a game at random and reports what looks wrong. It never loads TensorFlow."""
