"""Gymnasium and PettingZoo games as pools, and Unity games behind those libraries."""
