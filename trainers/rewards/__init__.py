"""Reward signals: the game's own reward, curiosity, GAIL, RND and plug-ins."""
