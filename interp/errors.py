"""The one error that users are meant to see."""


class InterpError(Exception):
    """A mistake that the user can mend. The message is one sentence with the cause and the remedy."""
