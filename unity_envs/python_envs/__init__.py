"""Runs Gymnasium and PettingZoo environments as a pool, so that they can be trained on."""
