"""Fits settings to a game, for `doctor` and for `train --preset tuned`. No TensorFlow."""
