"""The one error that users are meant to read."""


class UserError(Exception):
    """A fault that the user can mend. Its message names the cause and the cure."""
