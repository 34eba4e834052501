"""Errors that users can act on."""


class SetupError(RuntimeError):
    """A model, weights or body file is missing or unusable. The message is one line and names the fix."""


class ImageError(ValueError):
    """A picture or a video cannot be read."""
