"""The one error that users are meant to read."""


class UserError(Exception):
    """An error that the user can fix. Its message names the cause and the cure."""
