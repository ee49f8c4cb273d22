"""The error for anything that a user can mend."""


class ToolkitError(Exception):
    """Bad input or a missing part. The message names the file, the cause and the fix."""
