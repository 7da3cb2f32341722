"""The errors that users are meant to read.

A message names a setting in backticks, as in `add_kg`. The command shows that as its flag.
"""


class DiffBodyError(ValueError):
    """Input that cannot be used. The message names the cause and the next step."""


class NetworkFileError(DiffBodyError):
    """A network's file is missing or wrong, so that no other photo would fare better."""
