"""One plugin instance under its alias, and the calling of its hooks."""

import contextlib
import difflib
import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import pluggy
import torch
from torch import Tensor

import fscil_registry as registry

from .. import hookspecs
from .._common.digests import digest_of
from .._common.errors import FscilError, NotFiniteError, ShapeError
from .._common.options import option_values, options_as_json, options_of
from .discovery import PluginClass
from .fingerprint import Fingerprint, fingerprint_of
from .kinds import Aggregator, Classifier, Metric, Observer, Trainer, Wrapper
from .plugin import Plugin

P = TypeVar("P", bound=Plugin, covariant=True)

_Monitor = tuple[Callable[[str, Mapping[str, object]], None], Callable[[], None]]

HOOKS = tuple(name for name in hookspecs.__all__ if name != "hookimpl")

# A plugin of a base class needs one of the hooks of each of that class's entries.
_REQUIRED_HOOKS = (
    (Trainer, ["train_base", "train_session"]),
    (Wrapper, ["wrap_encode"]),
    (Classifier, ["after_base"]),
    (Classifier, ["on_session"]),
    (Classifier, ["predict"]),
    (Aggregator, ["aggregate"]),
    (Metric, ["measure"]),
    (Observer, ["on_result", "on_epoch", "on_session_end"]),
)

# The engine acts on these options of a method, and no training does.
_OPTIONS_OF_PREDICTING = {"classify", "temperature"}


class _HookManager(pluggy.PluginManager):
    """A pluggy manager that also takes a method without `@hookimpl` for a hook, if it has a hook's name.

    Otherwise a subclass that overrides a hook and forgets the marker would silently lose that hook.
    """

    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        method = getattr(type(plugin), name, None)
        if not inspect.isfunction(method):
            return None
        if hasattr(method, "fscil_impl"):  # `@hookimpl` sets this attribute.
            return cast(pluggy.HookimplOpts, method.fscil_impl)
        return cast(pluggy.HookimplOpts, {}) if name in HOOKS else None


class Member(Generic[P]):
    """One plugin instance of a composition, under its alias. The engine calls the instance's hooks through it.

    Each member has a pluggy manager of its own, so that it gets its own records and no result is misattributed.

    Attributes:
        twin: the number of equal members before it in its composition.
    """

    def __init__(
        self,
        alias: str,
        plugin_class: PluginClass,
        options: Mapping[str, object],
        fingerprint: Fingerprint | None = None,
    ) -> None:
        self.alias = alias
        self.plugin_class = plugin_class
        self.plugin = cast(P, self._instantiate(options))
        self.twin = 0
        self._monitors: list[_Monitor] = []
        with self.named_in_errors("depends_on"):
            self.fingerprint = fingerprint or fingerprint_of(plugin_class, self.plugin)
        self._manager = _HookManager("fscil")
        self._register_hooks()
        self._check_required_hooks()

    def _instantiate(self, options: Mapping[str, object]) -> Plugin:
        declared = options_of(self.plugin_class.cls)
        if unknown := [name for name in options if name not in declared]:
            raise FscilError(f"'{self.alias}' has no option '{unknown[0]}'. {registry.suggest(unknown[0], declared)}")
        try:
            return self.plugin_class.cls(**options)
        except FscilError as error:
            raise FscilError(f"{self.alias}: {error}") from error
        except Exception as error:
            raise FscilError(f"'{self.alias}' can't be created: {type(error).__name__}: {error}") from error

    def _register_hooks(self) -> None:
        self._manager.add_hookspecs(hookspecs)
        try:
            self._manager.register(self.plugin, self.alias)
            self._manager.check_pending()
        except pluggy.PluginValidationError as error:
            raise FscilError(f"'{self.alias}' has a faulty hook: {error}. The hooks are {', '.join(HOOKS)}.") from error

    def _check_required_hooks(self) -> None:
        for base_class, hooks in _REQUIRED_HOOKS:
            if isinstance(self.plugin, base_class) and not any(map(self.implements, hooks)):
                hook = hooks[0]
                other_names = set(dir(self.plugin)) - set(HOOKS)
                similar = difflib.get_close_matches(hook, other_names, n=1, cutoff=0.8)
                hint = f" Is '{similar[0]}' misspelt?" if similar else ""
                raise FscilError(f"The {self.kind} '{self.alias}' lacks the hook {hook}.{hint}")

    @property
    def kind(self) -> str:
        return self.plugin_class.kind

    @property
    def recipe(self) -> str:
        """A key of all that trained networks and their features depend on in this member."""
        unrelated = {name for name, declared in options_of(self.plugin_class.cls).items() if not declared.recipe}
        unrelated -= self.plugin_class.training_code.mentions & {"temperature"}
        return self.fingerprint.digest(without=unrelated, of_training=True)

    @property
    def session_recipe(self) -> str:
        """A key of all that `train_session` depends on in this member. Options count even if `recipe` lacks them."""
        code = self.plugin_class.session_code
        unrelated = _OPTIONS_OF_PREDICTING - code.mentions if isinstance(self.plugin, Classifier) else ()
        return digest_of(code.digest, self.fingerprint.digest(without=unrelated, of_training=True))

    @property
    def learning_key(self) -> str:
        """A key that is equal for members that learn the same from the same data."""
        return digest_of(self.stream, self.twin_key)

    @property
    def twin_key(self) -> str:
        """A key that is equal for members that differ at most in their aliases, and in what acts after learning."""
        if not isinstance(self.plugin, Classifier) or "temperature" in self.plugin_class.code.mentions:
            return self.fingerprint.digest()
        return self.fingerprint.digest(without=["temperature"])

    @property
    def stream(self) -> str:
        """The name of its random stream, which is the plugin's. Of equal members, the later ones have a number too."""
        return f"{self.plugin_class.name}#{self.twin}" if self.twin else self.plugin_class.name

    def edited_files(self, *, of_training: bool = False) -> list[Path]:
        """Return the files that it reads or imports late, and that were written after the fingerprint was taken."""
        is_base_only = of_training and not self.implements("train_session")
        code = self.plugin_class.training_code if is_base_only else self.plugin_class.code
        return [path for path in (*self.fingerprint.files, *code.late_files) if self.plugin_class.was_edited(path)]

    def as_json(self) -> dict[str, Any]:
        """Return the member as results and model files record it."""
        return {
            "alias": self.alias,
            **self.plugin_class.as_json(),
            "code": self.fingerprint.code,
            "options": options_as_json(self.plugin),
            "contents": self.fingerprint.contents,
        }

    def fresh_copy(self) -> "Member[P]":
        """Return a new instance with the same options and monitors, and no learned state."""
        copy = Member[P](self.alias, self.plugin_class, option_values(self.plugin), self.fingerprint)
        copy.twin = self.twin
        for before, after in self._monitors:
            copy.monitor(before, after)
        return copy

    def discard(self) -> None:
        """Free what the plugin holds, for good. pluggy's cycles would keep it until some later garbage collection."""
        vars(self.plugin).clear()

    def implements(self, hook: str) -> bool:
        return bool(getattr(self._manager.hook, hook).get_hookimpls())

    def call(self, hook: str, **arguments: object) -> Any:
        """Call one of the plugin's hooks. The result is None if the plugin doesn't implement it."""
        with self.named_in_errors(hook):
            return getattr(self._manager.hook, hook)(**arguments)

    def call_for_scores(self, hook: str, shape: tuple[int, int], **arguments: object) -> Tensor:
        """Call a hook that must return a finite matrix of this shape."""
        with torch.no_grad():
            scores = self.call(hook, **arguments)
        if not isinstance(scores, Tensor) or scores.shape != shape:
            found = list(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
            raise ShapeError(f"'{self.alias}' returned {found} from {hook}, not [images, classes] = {list(shape)}.")
        # While a model is being exported, its scores have no values to check.
        if not torch.compiler.is_compiling() and not scores.isfinite().all():
            raise NotFiniteError(f"'{self.alias}' returned NaN or infinite scores from {hook}. Check its options.")
        return scores.float()

    def monitor(self, before: Callable[[str, Mapping[str, object]], None], after: Callable[[], None]) -> None:
        """Call `before` with each hook's name and arguments before the hook runs, and `after` when it has run."""
        self._monitors.append((before, after))
        self._manager.add_hookcall_monitoring(lambda hook, _, arguments: before(hook, arguments), lambda *_: after())

    @contextlib.contextmanager
    def named_in_errors(self, step: str) -> Iterator[None]:
        """Turn whatever goes wrong in the block into an `FscilError` that names the member and the step."""
        try:
            yield
        except FscilError as error:
            raise type(error)(f"{self.alias}: {error}") from error
        except Exception as error:
            if isinstance(error, torch.OutOfMemoryError) and step in ("encode", "wrap_encode"):
                raise  # The runtime tries again with a smaller batch.
            raise FscilError(
                f"'{self.alias}' failed in {step}: {type(error).__name__}: {error} (FSCIL_DEBUG=1 shows where)"
            ) from error
