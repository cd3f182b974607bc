"""The one exception that users are meant to see, and a helper for its messages."""

from collections.abc import Iterable, Sequence

from fscil_registry import RegistryError


class FscilError(Exception):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class ErrorWithExample(FscilError):
    """A mistake whose remedy is some lines of code. The command line keeps each of them on a line of its own."""

    def __init__(self, message: str, example: Sequence[str] = ()) -> None:
        super().__init__("\n".join([message, *example]))
        self.message = message
        self.example = example


class ShapeError(FscilError):
    """A plugin has returned a tensor of another shape than its hook documents."""


class NotFiniteError(FscilError):
    """A plugin has computed NaN or infinity."""


class WriteError(FscilError):
    """Something couldn't be written, as on a full disk.

    Attributes:
        result: what was computed all the same, if anything was. The command line prints it.
    """

    result: object = None


# The command line shows these as one message. Any other exception is a bug, and keeps its traceback.
USER_ERRORS = (FscilError, RegistryError, OSError)


def listing(names: Iterable[object], at_most: int = 10) -> str:
    """Join names for a message. Those past `at_most` are only counted."""
    texts = [str(name) for name in names]
    shown = ", ".join(texts[:at_most])
    if len(texts) > at_most:
        return f"{shown} and {len(texts) - at_most} more"
    return shown
