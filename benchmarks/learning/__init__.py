"""Measurements of how well, and how soon, a trainer learns."""
