"""Searches for better settings: many short runs, chosen and pruned by Optuna."""
