"""What all kinds of plugin have in common: options and learned state."""

import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, ClassVar, Literal

import attrs
import torch
from torch import Tensor, nn

from .._common.errors import FscilError
from .._common.options import annotate_changed_defaults, option, parse_options
from .._common.tensors import add_prefix, select_prefix
from ..hookspecs import hookimpl

_ALL_READABLE = ("class_names", "total_classes", "aliases")


def learned(
    *, build: Callable[[Any, Mapping[str, Tensor]], nn.Module] | None = None, init: Literal[False] = False
) -> Any:
    """Declare learned state, which is a tensor, a dict of tensors or an `nn.Module`.

    The field is None until the plugin sets it, and it is saved and loaded for you. Files hold no code, so a module
    needs `build`. That takes the plugin and the module's saved state dict, and returns a module of the same shape.
    The state is then loaded into it, and it is put on the device in evaluation mode.

    Example: `head: nn.Linear = learned(build=lambda self, state: nn.Linear(*state["weight"].T.shape))`
    """
    return attrs.field(default=None, init=init, repr=False, metadata={"learned": True, "build": build})


@typing.dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(option, learned))
class Plugin:
    """The parent of the base classes below.

    Its subclasses become attrs classes by themselves: declare `option()` and `learned()` fields, and add no decorator.
    The first line of a plugin's docstring is its summary in `fscil plugins`.

    Attributes:
        paper: where the method was published.
        quick_options: options with which `fscil plugins check` takes only seconds.
        reads: which of "class_names", "total_classes" and "aliases" a trainer or an aggregator uses. Work is done again
            only when those change. A class that doesn't declare it itself counts as using all three.
    """

    paper: ClassVar[str] = ""
    quick_options: ClassVar[Mapping[str, object]] = {}
    reads: ClassVar[Collection[str]] = _ALL_READABLE

    def __init_subclass__(cls) -> None:
        cls.reads = vars(cls).get("reads", _ALL_READABLE)
        if not set(cls.reads) <= set(_ALL_READABLE):
            raise FscilError(f"{cls.__name__}.reads must be a tuple of some of: {', '.join(_ALL_READABLE)}.")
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

    def depends_on(self) -> Iterable[object]:
        """Return what else decides the plugin's work, beside its code and options, so that no stale work is reused.

        These are numbers and text, such as an environment variable's value, and paths, whose content counts.
        """
        return ()

    def _learned_fields(self) -> dict[str, Any]:
        """Return each learned field's `build`, by the field's name."""
        fields = attrs.fields(typing.cast(Any, type(self)))
        return {field.name: field.metadata["build"] for field in fields if field.metadata.get("learned")}

    @hookimpl
    def save_state(self) -> Mapping[str, Tensor]:
        state: dict[str, Tensor] = {}
        for name, build in self._learned_fields().items():
            value = getattr(self, name)
            if isinstance(value, Tensor):
                state[name] = value
            elif isinstance(value, Mapping):
                state |= add_prefix(name, value)
            elif isinstance(value, nn.Module):
                if build is None:
                    raise FscilError(f"The field '{name}' holds a module. Declare it with learned(build=...).")
                state |= add_prefix(name, value.state_dict())
            elif value is not None:
                raise TypeError(f"the learned field '{name}' must hold a tensor, a dict of tensors or a module")
        return state

    @hookimpl
    def load_state(self, state: Mapping[str, Tensor]) -> None:
        for name, build in self._learned_fields().items():
            parts = select_prefix(name, state)
            if name in state:
                setattr(self, name, state[name])
            elif parts and build:
                setattr(self, name, self._restore_module(build, parts))
            else:
                setattr(self, name, parts or None)

    def _restore_module(self, build: Any, state: Mapping[str, Tensor]) -> nn.Module:
        # The module's initial weights mustn't use up anybody's random numbers.
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            module: nn.Module = build(self, state)
        module.to(next(iter(state.values())).device).load_state_dict(state)
        return module.eval()
