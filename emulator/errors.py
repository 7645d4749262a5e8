"""The user's mistakes and the emulator's own are different errors, with different exit statuses."""


class BadInput(Exception):
    """Something that the user gave cannot be used. The message names the place and the cause."""


class EmulatorError(Exception):
    """A fault of the emulator itself."""
