"""The algorithms, one file each, and what they have in common."""
