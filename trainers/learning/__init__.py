"""The learner, curricula, self-play, the best model and early stopping."""
