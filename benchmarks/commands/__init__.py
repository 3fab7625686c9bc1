"""Each module is one command, with `add_arguments(parser)` and `run(options)`."""
