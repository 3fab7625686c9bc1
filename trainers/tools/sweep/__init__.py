"""Searches for better settings with many short runs, which Optuna chooses and prunes."""
