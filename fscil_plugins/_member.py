"""One plugin instance under its alias, and the calling of its hooks."""

import contextlib
import difflib
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar, cast

import pluggy
import torch
from torch import Tensor

import fscil_registry as registry

from . import hookspecs
from ._errors import FscilError
from ._files import content_key
from ._loading import Origin
from ._options import option_values, options_of
from ._plugin import Classifier, Plugin

P = TypeVar("P", bound=Plugin, covariant=True)

HOOKS = tuple(name for name in hookspecs.__all__ if name != "hookimpl")
_LEARNING = ("after_base", "on_session", "predict")
_REQUIRED = {"trainer": ("train_base",), "aggregator": ("aggregate",), "observer": ("on_result",)}


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        """Take a hook's name as its marker too, so that an override without `@hookimpl` isn't silently lost."""
        method = getattr(type(plugin), name, None)
        if not inspect.isfunction(method):
            return None
        return cast(pluggy.HookimplOpts | None, getattr(method, "fscil_impl", {} if name in HOOKS else None))


class Member(Generic[P]):
    """Each member has a pluggy manager of its own, so that it gets its own records and no result is misattributed."""

    def __init__(self, alias: str, origin: Origin, options: Mapping[str, object]) -> None:
        self.alias, self.origin = alias, origin
        known = options_of(origin.cls)
        for name in options.keys() - known.keys():
            raise FscilError(f"'{alias}' has no option '{name}'. {registry.suggest(name, known)}")
        try:
            self.plugin = cast(P, origin.cls(**options))
        except FscilError as error:
            raise FscilError(f"{alias}: {error}") from error
        except Exception as error:
            raise FscilError(f"'{alias}' can't be created: {type(error).__name__}: {error}") from error
        self._manager = _Manager("fscil")
        self._manager.add_hookspecs(hookspecs)
        self._register()

    def _register(self) -> None:
        try:
            self._manager.register(self.plugin, self.alias)
            self._manager.check_pending()
        except pluggy.PluginValidationError as error:
            raise FscilError(f"'{self.alias}' has a faulty hook: {error}. The hooks are {', '.join(HOOKS)}.") from error
        required = _REQUIRED.get(self.origin.kind, ()) + (_LEARNING if isinstance(self.plugin, Classifier) else ())
        for hook in required:
            if not self.implements(hook):
                close = difflib.get_close_matches(hook, set(dir(self.plugin)) - set(HOOKS), n=1, cutoff=0.8)
                hint = f" Is '{close[0]}' misspelt?" if close else ""
                raise FscilError(f"The {self.origin.kind} '{self.alias}' lacks the hook {hook}.{hint}")

    def fresh(self) -> "Member[P]":
        """A new instance with the same options and no learned state."""
        return Member(self.alias, self.origin, {name: getattr(self.plugin, name) for name in self.options})

    @property
    def options(self) -> dict[str, Any]:
        return option_values(self.plugin)

    @property
    def recipe(self) -> list[object]:
        """All of this member that trained networks and features depend on."""
        return [self.origin.name, self.origin.version, option_values(self.plugin, recipe_only=True)]

    @property
    def key(self) -> str:
        """Equal for members that learn the same from the same data. The temperature acts only after learning."""
        return content_key(self.alias, self.origin.name, self.origin.version, self.options | {"temperature": None})

    def describe(self) -> dict[str, Any]:
        origin = self.origin
        about = {"name": origin.name, "kind": origin.kind, "package": origin.package, "version": origin.version}
        return {"alias": self.alias, **about, "options": self.options}

    def monitor(self, before: Callable[[str, Mapping[str, object]], None], after: Callable[[], None]) -> None:
        """Have each hook call announced, with the hook's name and arguments."""
        self._manager.add_hookcall_monitoring(lambda hook, _, arguments: before(hook, arguments), lambda *_: after())

    def implements(self, hook: str) -> bool:
        return bool(getattr(self._manager.hook, hook).get_hookimpls())

    @contextlib.contextmanager
    def blamed(self, step: str) -> Iterator[None]:
        """Report whatever goes wrong in the block under the member's alias."""
        try:
            yield
        except FscilError as error:
            raise type(error)(f"{self.alias}: {error}") from error
        except Exception as error:
            if isinstance(error, torch.OutOfMemoryError) and step == "encode":
                raise  # The runtime tries again with a smaller batch.
            raise FscilError(
                f"'{self.alias}' failed in {step}: {type(error).__name__}: {error} (FSCIL_DEBUG=1 shows where)"
            ) from error

    def call(self, hook: str, **arguments: object) -> Any:
        with self.blamed(hook):
            return getattr(self._manager.hook, hook)(**arguments)

    def scores(self, hook: str, shape: tuple[int, int], **arguments: object) -> Tensor:
        """Call a hook that must return a finite matrix of this shape."""
        with torch.no_grad():
            scores = self.call(hook, **arguments)
        if not isinstance(scores, Tensor) or scores.shape != shape:
            found = list(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
            raise FscilError(f"'{self.alias}' returned {found} from {hook}, not [images, classes] = {list(shape)}.")
        if not torch.compiler.is_compiling() and not scores.isfinite().all():
            raise FscilError(f"'{self.alias}' returned NaN or infinite scores from {hook}. Check its options.")
        return scores.float()
