"""Runs one plugin through the real engine, beside the fewest other plugins that it needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch
from torch import Tensor

from ..._common import defaults
from ..._common.cache import empty_cache
from ..._common.errors import FscilError
from ..._common.options import option_key
from ..._common.scratch import scratch_folder
from ..._common.tensors import load_tensors, save_tensors
from ..._data.items import Inputs
from ..._engine.engine import Engine
from ..._engine.hardware import Hardware
from ..._engine.later_training import train_session
from ..._engine.networks.branch import Branch, make_branches
from ..._plugins.composition import Composition
from ..._plugins.kinds import Aggregator, Backbone, Classifier, Trainer, Wrapper, exports_needed_by
from ..._plugins.member import Member
from ..._plugins.selection import BRANCH_KINDS, Selection, alias_of
from . import samples
from .samples import Sample

_HELPER_IMAGE_SIZE = 32
_LARGE_LOGIT_SCALE = 100


class Trial:
    """The setting in which a backbone, a trainer, a wrapper, a classifier or an aggregator is checked.

    Attributes:
        composition: any helpers that the plugin needs, followed by the plugin itself.
        sample: the ordinary sample, of images if there is a backbone and else of features.
    """

    def __init__(self, member: Member[Any], hardware: Hardware, helpers: Sequence[Member[Any]]) -> None:
        """`helpers` are the backbones and trainers that go before the plugin."""
        self.composition = Composition((*helpers, member))
        self.branches = make_branches(self.composition)
        if not isinstance(member.plugin, Backbone):
            self.branches = [_with_small_images(branch) for branch in self.branches]
        self.hardware = hardware
        self.sample = samples.ordinary(images=bool(self.branches))

    def new_engine(self) -> Engine:
        return Engine(self.composition, self.branches, self.hardware, seed=0, total_classes=len(samples.CLASS_NAMES))

    def learn_session(self, engine: Engine, inputs: Inputs, labels: list[int]) -> None:
        if isinstance(inputs, Tensor):
            engine.names = samples.name_features(inputs.shape[1])
        if engine.sessions == 0:
            with empty_cache():
                engine.train(inputs, labels, samples.CLASS_NAMES[: max(labels) + 1])
        elif not isinstance(inputs, Tensor):
            train_session(engine, engine.sessions, inputs, labels, samples.CLASS_NAMES, cache=False)
        if engine.classifiers:
            engine.learn(engine.encode(inputs, cache=False), labels, samples.CLASS_NAMES)
        else:
            engine.sessions += 1

    def learn_all(self, engine: Engine, sample: Sample) -> None:
        for inputs, labels in sample.sessions:
            self.learn_session(engine, inputs, labels)

    def output(self, engine: Engine, queries: Inputs) -> Tensor:
        """Return what the plugin makes of some queries: scores, logits or features, as its kind may be."""
        with empty_cache():
            features = engine.encode(queries, cache=False)
        member = checked_member(engine)
        values = features.by_branch[0]
        if isinstance(member.plugin, Aggregator):
            logits = {"first": _LARGE_LOGIT_SCALE * values, "second": values.flip(1)}
            return member.call_for_scores("aggregate", (len(queries), values.shape[1]), logits=logits)
        return engine.logits(features)[0] if engine.classifiers else values

    def final_output(self, sample: Sample) -> Tensor:
        """Take a new engine through all of a sample's sessions, and return its output for the queries."""
        engine = self.new_engine()
        self.learn_all(engine, sample)
        return self.output(engine, sample.queries)

    def saved_and_loaded(self, engine: Engine) -> Engine:
        """Return a new engine that has got this one's state by way of a file."""
        with scratch_folder() as folder:
            save_tensors(Path(folder, "state"), engine.save_state())
            state, _ = load_tensors(Path(folder, "state"))
        loaded = self.new_engine()
        loaded.load_state(state, engine.classes, engine.sessions)
        return loaded


def checked_member(engine: Engine) -> Member[Any]:
    """Return an engine's own instance of the plugin that is being checked."""
    return engine.composition.members[-1]


def select_rows(inputs: Inputs, rows: Sequence[int]) -> Inputs:
    if isinstance(inputs, Tensor):
        return torch.stack([inputs[row] for row in rows])
    return [inputs[row] for row in rows]


def helpers_of(member: Member[Any], backbone: str | None, options: Mapping[str, object]) -> list[Member[Any]]:
    """Return the listed plugins, or else those that the member asks for. `options` are theirs, by `ALIAS.OPTION`."""
    plugin = member.plugin
    listed = backbone or getattr(plugin, "check_backbone", "")
    if not listed and isinstance(plugin, Classifier) and ("images" in plugin.needs or exports_needed_by(plugin)):
        listed = f"{defaults.CHECK_BACKBONE},{defaults.CHECK_TRAINER}"
    if listed and not isinstance(plugin, Trainer | Wrapper | Classifier):
        raise FscilError(f"A {member.kind} is checked without a backbone.")
    selection = Selection()
    selection.add(listed)
    if others := [alias for alias, one in selection.classes.items() if one.kind not in BRANCH_KINDS]:
        raise FscilError(f"'{others[0]}' is no backbone, trainer or wrapper, so it can't go before the checked plugin.")
    if listed and next(iter(selection.classes.values())).kind != "backbone":
        raise FscilError(f"'{listed}' must start with a backbone.")
    if strays := [key for key in options if alias_of(key) not in selection.classes]:
        raise FscilError(f"'{strays[0]}' is for a plugin that isn't in the check.")
    helpers = []
    for alias, plugin_class in selection.classes.items():
        own = {option_key(key).rpartition(".")[2]: value for key, value in options.items() if alias_of(key) == alias}
        helpers.append(Member[Any](alias, plugin_class, {**plugin_class.cls.quick_options, **own}))
    return helpers


def _with_small_images(branch: Branch) -> Branch:
    """Small images save time. A size that was set for the backbone stays."""
    if branch.backbone.plugin.size is not None:
        return branch
    patch = min(_HELPER_IMAGE_SIZE, branch.weights.patch)
    size = _HELPER_IMAGE_SIZE // patch * patch
    return attrs.evolve(branch, preprocessing=attrs.evolve(branch.preprocessing, size=size, resize=size))
