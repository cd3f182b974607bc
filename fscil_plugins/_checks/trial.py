"""Runs one plugin through the real engine, beside the least that it needs."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import torch
from torch import Tensor

from .. import _defaults
from .._composition import Composition
from .._encoding.setup import Setup, settle
from .._engine import Engine, Inputs
from .._files import environment
from .._hardware import Hardware
from .._loading import from_name
from .._member import Member
from .._plugin import Aggregator, Backbone, Classifier, Trainer
from .._tensors import load_tensors, save_tensors
from .samples import Sample

_SMALL = 32


def _helper(name: str) -> Member[Any]:
    origin = from_name(name)
    return Member(f"helper-{name}", origin, origin.cls.quick_options)


def _small(setup: Setup) -> Setup:
    side = _SMALL - _SMALL % min(_SMALL, setup.weights.patch)
    return attrs.evolve(setup, preprocessing=attrs.evolve(setup.preprocessing, size=side, resize=side))


class Trial:
    """For backbones, trainers, classifiers and aggregators."""

    def __init__(self, member: Member[Any], device: str) -> None:
        plugin, helpers = member.plugin, []
        if isinstance(plugin, Trainer):
            helpers = [plugin.check_backbone]
        elif isinstance(plugin, Classifier) and plugin.needs:
            helpers = [_defaults.CHECK_BACKBONE, _defaults.CHECK_TRAINER]
        self.composition = Composition((*map(_helper, helpers), member))
        setups = [settle(part.backbone) for part in self.composition.parts]
        self.setups = setups if isinstance(plugin, Backbone) else [_small(setup) for setup in setups]
        self.images = bool(setups)
        self.hardware = Hardware.choose(device, "fp32")

    def engine(self) -> Engine:
        return Engine(self.composition, self.setups, self.hardware, seed=0)

    def learn(self, engine: Engine, sample: Sample, sessions: slice = slice(None)) -> Engine:
        for inputs, labels in sample.sessions[sessions]:
            if not engine.sessions:
                with (
                    tempfile.TemporaryDirectory() as cache,
                    environment(FSCIL_CACHE=cache),
                ):  # So that it really trains.
                    engine.train(inputs, labels)
            if engine.classifiers:
                engine.learn(engine.encode(inputs, cache=False), labels)
            else:
                engine.sessions += 1
        return engine

    def output(self, engine: Engine, queries: Inputs, rows: Sequence[int] | None = None) -> Tensor:
        """The plugin's last word on some of the queries: scores, logits or features."""
        rows = range(len(queries)) if rows is None else rows
        chosen = (
            torch.stack([queries[row] for row in rows])
            if isinstance(queries, Tensor)
            else [queries[row] for row in rows]
        )
        with tempfile.TemporaryDirectory() as cache, environment(FSCIL_CACHE=cache):
            items, member = engine.encode(chosen, cache=False), engine.composition.members[-1]
        if isinstance(member.plugin, Aggregator):
            logits = {"first": 100 * items.parts[0], "second": items.parts[0].flip(1)}
            return member.scores("aggregate", (len(rows), items.parts[0].shape[1]), logits=logits)
        return engine.logits(items)[0] if engine.classifiers else items.parts[0]

    def restored(self, engine: Engine) -> Engine:
        """A new engine from the first one's state, by way of a file."""
        with tempfile.TemporaryDirectory() as folder:
            save_tensors(Path(folder, "state"), engine.save_state())
            state, _ = load_tensors(Path(folder, "state"))
        copy = self.engine()
        copy.load_state(state, engine.classes, engine.sessions)
        return copy
