"""The commands that work on a game or a finished run."""
