"""Presents a Unity game through the interfaces of mlagents_envs, Gymnasium and PettingZoo."""
