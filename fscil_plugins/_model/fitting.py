"""Makes a new model: chooses its plugins, trains and encodes, and derives the rest from its table."""

from collections.abc import Mapping, Sequence

import attrs
from loguru import logger

from .._common import defaults
from .._common.cache import new_fresh_token
from .._common.errors import FscilError, listing
from .._common.settings import SETTINGS, check_choice_of_plugins
from .._data.names import warn_of_similar_names
from .._engine.encoding.text_side import check_text_sides
from .._engine.engine import Engine
from .._engine.features import Features
from .._engine.hardware import Hardware
from .._engine.memory_limit import check_memory
from .._engine.names import NameFeatures
from .._engine.networks.branch import Branch, make_branch
from .._plugins.composition import Composition, compose
from .._plugins.presets import Preset
from .._plugins.selection import Plugins, select_plugins, select_preset
from .files.probe import Probes
from .given_photos import Given
from .learning import LEAST_CLASSES, learn_table
from .state import ModelState
from .table import Table

# A photo of up to 3:2 is squeezed into the square. A wider one would be distorted too much, and gets bars too.
_MOST_SQUEEZE = 1.55


@attrs.define(kw_only=True)
class Recipe:
    """How a model is made. The fields are the arguments of `fit`, and are checked before any data is read."""

    plugins: Plugins | None = None
    preset: str | Preset | None = None
    options: Mapping[str, object] | None = None
    seed: int = 0
    device: str = "auto"
    precision: str = "auto"
    fresh: bool = False
    frame: str = "whole"

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.preset, Preset):
            self.preset = SETTINGS["preset"].parse(self.preset)
        (self.seed,) = SETTINGS["seeds"].parse([self.seed])
        self.device = SETTINGS["device"].parse(self.device)
        self.precision = SETTINGS["precision"].parse(self.precision)
        check_choice_of_plugins(self.plugins, self.preset)
        if self.frame not in ("whole", "centre", "center"):
            raise FscilError(f"The frame is whole or centre, not '{self.frame}'.")

    def composition(self, *, on_images: bool) -> Composition:
        if self.preset:
            selection = select_preset(self.preset, on_images=on_images)
        else:
            plugins = defaults.FIT_PLUGINS if self.plugins is None else self.plugins
            selection = select_plugins(plugins, on_images=on_images)
        composition = compose(selection, self.options or {}, on_images=on_images)
        if composition.observers:
            alias = composition.observers[0].alias
            raise FscilError(f"'{alias}' observes benchmark runs, and has no place in a model.")
        if composition.metrics:
            raise FscilError(f"'{composition.metrics[0].alias}' measures benchmark runs, and has no place in a model.")
        return composition


def fit_model(recipe: Recipe, given: Given, earlier: ModelState | None = None) -> ModelState:
    """Learn all classes as base classes. The features of `earlier` serve where the networks are the same."""
    engine = _engine_for(recipe, given, earlier.engine.branches if earlier else [])
    named = [name for name in (earlier.table.named if earlier else ()) if name not in given.table.classes]
    if named:
        _check_keeps_named_classes(engine, named)
    engine.read_names([*given.table.classes, *named])
    engine.train(given.inputs, given.table.labels.tolist(), given.table.classes)
    known = None
    if earlier and not earlier.probes.has_changed_backbone and _identities(earlier.engine) == _identities(engine):
        known = earlier.table
    table = given.encoded(engine, known).with_named(named)
    engine.forget_doubtful_work()
    learned = learn_table(engine, table)
    if learned.why_uncalibrated:
        reason = learned.why_uncalibrated
        logger.warning("The probabilities use fixed defaults, and the model can't reject images: {}.", reason)
    if engine.hardware != engine.hardware.on_any_cpu():
        learned = attrs.evolve(learned, engine=learned.engine.moved_to(engine.hardware.on_any_cpu()))
    is_trained = any(branch.trainer for branch in engine.branches)
    return ModelState(
        table=without_images(table),
        learned=learned,
        probes=Probes.of(learned.engine),
        precision=recipe.precision,
        trained_classes=len(table.classes) if is_trained else 0,
        trained_marks=table.marks.tolist() if is_trained else [],
        unpacked_bundle=earlier.unpacked_bundle if earlier else None,
    )


def _check_keeps_named_classes(engine: Engine, named: Sequence[str]) -> None:
    try:
        engine.composition.check_learns_names_alone()
    except FscilError as error:
        raise FscilError(f"The model has no photos of {listing(named)}. {error}") from error


def without_images(table: Table) -> Table:
    """Return the table as a model keeps it."""
    return attrs.evolve(table, features=table.features and Features(table.features.by_branch))


def _identities(engine: Engine) -> list[object]:
    return [network.identity for network in engine.networks]


def _engine_for(recipe: Recipe, given: Given, earlier: Sequence[Branch]) -> Engine:
    """A backbone that is among `earlier` keeps its weights, which may be pinned or lie in a bundle."""
    composition = recipe.composition(on_images=given.data.features is None)
    classes = given.table.classes
    if len(classes) < LEAST_CLASSES:
        raise FscilError(f"A model needs at least two classes, and there is only '{classes[0]}'.")
    warn_of_similar_names(classes)
    weights = {branch.backbone.recipe: branch.weights for branch in earlier}
    branches = [
        _with_frame(make_branch(backbone, composition, weights=weights.get(backbone.recipe)), recipe.frame)
        for backbone in composition.backbones
    ]
    for branch in branches:
        for note in branch.checked_notes(classes, classes):
            logger.warning("{}", note)
    names = NameFeatures.of(given.data)
    check_text_sides(composition, branches, names)
    check_memory(composition, len(classes), sum(branch.weights.dimensions for branch in branches))
    hardware = Hardware.choose(recipe.device, recipe.precision)
    hardware.announce()
    engine = Engine(composition, branches, hardware, recipe.seed, new_fresh_token() if recipe.fresh else None)
    engine.names = names
    return engine


def frame_of(engine: Engine) -> str:
    is_cropped = [branch.preprocessing.whole_if_wider is None for branch in engine.branches]
    return "centre" if is_cropped and all(is_cropped) else "whole"


def _with_frame(branch: Branch, frame: str) -> Branch:
    """Let a branch see the whole of each photo, unless the user has chosen its crop."""
    preprocessing = branch.preprocessing
    if frame != "whole" or branch.backbone.plugin.resize is not None:
        return branch
    whole = attrs.evolve(
        preprocessing, squash=True, resize=preprocessing.size, whole_if_small=False, whole_if_wider=_MOST_SQUEEZE
    )
    return attrs.evolve(branch, preprocessing=whole)
