"""This package holds everything that talks to a game. It never imports TensorFlow."""
