"""Training on several machines, with Ray."""
