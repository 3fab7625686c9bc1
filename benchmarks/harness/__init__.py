"""What all commands share: starting trainers and clusters, flags, and printing tables."""
