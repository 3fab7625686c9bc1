"""Everything that talks to a game. Nothing here imports TensorFlow."""
