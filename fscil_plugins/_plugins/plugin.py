"""What all kinds of plugin have in common: options, learned state and an interface version."""

import time
import typing
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import attrs
from torch import Tensor

from .._common.errors import FscilError
from .._common.options import annotate_changed_defaults, option, parse_options
from .._common.tensors import add_prefix, select_prefix
from ..hookspecs import hookimpl

INTERFACE = 1

# No plugin can be defined before this time, so a file that is older was imported as it is now.
FIRST_IMPORTED_AT = time.time()


def learned(*, init: Literal[False] = False) -> Any:
    """Declare learned state, which is a tensor or a dict of tensors.

    The field is None until the plugin sets it, and it is saved and loaded for you.
    """
    return attrs.field(default=None, init=init, repr=False, metadata={"learned": True})


@typing.dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(option, learned))
class Plugin:
    """The parent of the base classes below.

    Its subclasses become attrs classes by themselves: declare `option()` and `learned()` fields, and add no decorator.
    The first line of a plugin's docstring is its summary in `fscil plugins`.

    Attributes:
        interface: the version of the plugin interface that the class was written for.
        paper: where the method was published.
        quick_options: options with which `fscil plugins check` takes only seconds.
    """

    interface: ClassVar[int] = 1
    paper: ClassVar[str] = ""
    quick_options: ClassVar[Mapping[str, object]] = {}

    def __init_subclass__(cls) -> None:
        annotate_changed_defaults(cls)
        try:
            # pluggy tells plugins apart by equality, so instances must compare by identity.
            attrs.define(cls, eq=False, slots=False, kw_only=True, auto_attribs=True, on_setattr=attrs.setters.NO_OP)
        except attrs.exceptions.UnannotatedAttributeError as error:
            names = str(error).rpartition(": ")[2]
            raise FscilError(
                f"These fields of {cls.__name__} lack an annotation: {names} Write each as `name: type = ...`."
            ) from None

    def __attrs_post_init__(self) -> None:
        parse_options(self)
        self.check_options()

    def check_options(self) -> None:
        """Raise `FscilError` if the options don't go together. This runs before any heavy work."""

    def _learned_names(self) -> list[str]:
        fields = attrs.fields(typing.cast(Any, type(self)))
        return [field.name for field in fields if field.metadata.get("learned")]

    @hookimpl
    def save_state(self) -> Mapping[str, Tensor]:
        state: dict[str, Tensor] = {}
        for name in self._learned_names():
            value = getattr(self, name)
            if isinstance(value, Tensor):
                state[name] = value
            elif isinstance(value, Mapping):
                state |= add_prefix(name, value)
            elif value is not None:
                raise TypeError(f"the learned field '{name}' must hold a tensor or a dict of tensors")
        return state

    @hookimpl
    def load_state(self, state: Mapping[str, Tensor]) -> None:
        for name in self._learned_names():
            if name in state:
                setattr(self, name, state[name])
            else:
                setattr(self, name, select_prefix(name, state) or None)
