"""Turns settings into a checked job. Whatever can be refused is refused here, before any heavy work."""

from typing import Any

import attrs

import fscil_registry as registry

from . import _defaults
from ._composition import Composition, compose, read_plugins
from ._data.protocol import Plan, make_plan
from ._data.source import Source, benchmark_of, is_named, protocol_name
from ._data.table import Benchmark, Data
from ._encoding.setup import Setup, settle
from ._engine import check_memory
from ._errors import FscilError
from ._files import content_key
from ._hardware import Hardware
from ._options import option_values
from ._plugin import Method, Preset
from ._settings import Settings
from ._values import as_path

_OF_THE_METHOD = ("plugins", "preset", "classifiers", "set", "seeds", "device", "precision")


@attrs.frozen(eq=False)
class Job:
    settings: Settings
    source: Source
    benchmark: Benchmark | None
    composition: Composition
    setups: list[Setup]
    hardware: Hardware
    plans: dict[int, Plan]

    @property
    def data_settings(self) -> dict[str, Any]:
        return {key: value for key, value in option_values(self.settings).items() if key not in _OF_THE_METHOD}

    def describe(self) -> dict[str, Any]:
        """The result's `config`."""
        parts, plan = self.composition.parts, next(iter(self.plans.values()))
        return {
            "plugins": self.composition.label,
            "preset": self.settings.preset,
            **self.data_settings,
            "base": plan.sizes[0],
            "ways": plan.sizes[1],
            "shots": len(plan.train[1]) // plan.sizes[1],
            "sessions": len(plan.sizes) - 1,
            "seeds": list(self.plans),
            "device": self.hardware.device.type,
            "precision": self.hardware.precision,
            "members": [member.describe() for member in self.composition.members],
            "backbones": {part.backbone.alias: s.describe() for part, s in zip(parts, self.setups, strict=True)},
        }

    def notes(self) -> list[str]:
        seen = self.benchmark and self.benchmark.contained_in
        return list(self.source.data.notes) + [
            f"'{part.backbone.alias}' was pretrained on {seen}, which has this benchmark's classes and images."
            for part, setup in zip(self.composition.parts, self.setups, strict=True)
            if seen and setup.weights.pretraining == seen
        ]


def load_preset(name: str) -> Preset:
    try:
        preset = registry.find(name, ["preset"], "preset").load()
    except registry.RegistryError as error:
        raise FscilError(str(error)) from error
    if not isinstance(preset, Preset):
        raise FscilError(f"The entry point of the preset '{name}' must name a fscil_plugins.Preset.")
    return preset


def composition_of(settings: Settings, *, images: bool, strict: bool = True) -> Composition:
    """A preset yields to the user's options. Without `strict`, those of absent aliases are passed over."""
    plugins, options = _defaults.RUN_PLUGINS if settings.plugins is None else settings.plugins, {}
    if settings.preset:
        preset = load_preset(settings.preset)
        options = dict(preset.datasets.get(protocol_name(settings) or "", preset.options))
        plugins = options.pop("plugins", preset.plugins)
    if settings.classifiers:
        # Features stand for the preset's backbones.
        replaced = ("classifier",) if images else ("classifier", "backbone", "trainer")
        kept = {item.alias: item.origin for item in read_plugins(plugins) if item.origin.kind not in replaced}
        plugins = ",".join([*(f"{alias}={origin.name}" for alias, origin in kept.items()), settings.classifiers])
        options |= {f"{alias}.classify": False for alias, origin in kept.items() if issubclass(origin.cls, Method)}
    return compose(plugins, options | settings.set, images=images, required=settings.set if strict else ())


def has_images(settings: Settings) -> bool:
    path = as_path(settings.dataset)
    return is_named(settings.dataset) or not (path.is_file() or path.suffix == ".safetensors")


class Preparer:
    """Prepares jobs. Those of one preparer share loaded data, plans and the digests of weights."""

    def __init__(self) -> None:
        self._sources: dict[object, Source] = {}
        self._plans: dict[str, Plan] = {}
        self._setups: dict[object, Setup] = {}

    def prepare(self, settings: Settings, *, data: Data | None = None) -> Job:
        """`data` takes the place of `settings.dataset`."""
        composition = composition_of(settings, images=data.features is None if data else has_images(settings))
        hardware = Hardware.choose(settings.device, settings.precision)
        protocol, benchmark = protocol_name(settings), benchmark_of(settings)
        source_key = (settings.dataset, settings.root, settings.skip_damaged)
        if source_key not in self._sources:
            self._sources[source_key] = Source.open(settings, data)
        job = Job(settings, self._sources[source_key], benchmark, composition, [], hardware, {})
        job.plans.update((seed, self._plan(job, seed)) for seed in settings.seeds)
        for part in composition.parts:
            if (part.backbone.key, protocol) not in self._setups:
                self._setups[part.backbone.key, protocol] = settle(part.backbone, benchmark)
            job.setups.append(self._setups[part.backbone.key, protocol])
        features = job.source.data.features
        width = sum(setup.weights.dimensions for setup in job.setups) if features is None else features.shape[1]
        check_memory(composition, sum(job.plans[settings.seeds[0]].sizes), width)
        return job

    def _plan(self, job: Job, seed: int) -> Plan:
        if (key := content_key(job.data_settings, seed)) not in self._plans:
            plan = make_plan(job.source.data, job.benchmark, job.source.lists(job.settings), job.settings, seed)
            job.source.check_present(list(plan.labels))
            self._plans[key] = plan
        return self._plans[key]
