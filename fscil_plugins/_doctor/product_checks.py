"""Checks what no one plugin does: encoding, whole runs, saving, resuming and compiling."""

import contextlib
import copy
import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._benchmark.run import run
from .._common import defaults
from .._common.cache import empty_cache
from .._common.environment import cache_folder
from .._common.errors import FscilError
from .._data.items import images_of
from .._data.python_inputs import read_images, read_labelled
from .._engine.encoding.compiling import compiled_runtime
from .._engine.encoding.runtimes import Runtime
from .._engine.encoding.ways import Way
from .._engine.hardware import Hardware
from .._engine.true_fp32 import true_fp32
from .._model.model import Model, fit, load
from ..training._cuda_graphs import CompiledIfPossible
from .comparing import (
    CPU,
    GENTLE_RATE,
    TOLERANCE_OF_TRAINING,
    after_each_step,
    plain_kernels,
    require_close,
    watch_updates,
)
from .generated import TinyTransformer, coloured_classes, engine_of, write_photos

_TOLERANCES = {"fp32": 0.02, "fp16": 0.02, "bf16": 0.05, "int8": 0.1}
_LEAST_ACCURACY = 90

_BACKBONE, _TRAINER, _HEAD = defaults.CHECK_BACKBONE, defaults.CHECK_TRAINER, defaults.FIT_PLUGINS
_SMALL_IMAGES = {f"{_BACKBONE}.size": 16}


def encoding(hardware: Hardware) -> str:
    """Photos are decoded, resized and encoded as on the CPU."""
    return _compare_with_eager_cpu(hardware, compiled=False)


def onnx_graph(hardware: Hardware) -> str:
    """A CPU encodes through ONNX Runtime. That serves a card's models too, once they have moved."""
    return _compare_with_eager_cpu(CPU, compiled=True)


def int8_graph(hardware: Hardware) -> str:
    return _compare_with_eager_cpu(Hardware(CPU.device, "int8"), compiled=True)


def _compare_with_eager_cpu(hardware: Hardware, *, compiled: bool) -> str:
    images = list(read_images(write_photos(cache_folder(), count=24)))

    def features_from(runtime: Runtime) -> Tensor:
        with true_fp32():
            return torch.from_numpy(np.concatenate([batch.features for batch in runtime.run(images)]))

    way, plain_way = (Way(engine_of([TinyTransformer], one).networks[0], one) for one in (hardware, CPU))
    if compiled:
        runtime: Runtime = compiled_runtime(way.network, way.cache_entry("graphs"), int8=hardware.precision == "int8")
    else:
        runtime = way.eager
    found = features_from(runtime)
    with plain_kernels():
        expected = features_from(plain_way.eager)
    return require_close("features", found, expected, _TOLERANCES[hardware.precision])


def benchmark(hardware: Hardware) -> str:
    """A whole run learns in the chosen precision, and its exported weights give its figures again."""
    weights = cache_folder() / "weights.pth"
    data = coloured_classes(16, seed=0), coloured_classes(10, seed=1)
    settings: dict[str, Any] = {"dataset": data, "base": 4, "ways": 1, **_flags_of(hardware)}
    schedule = {f"{_TRAINER}.epochs": 10, f"{_TRAINER}.batch_size": 16, f"{_TRAINER}.lr": 0.02}
    trained = run(
        f"{_BACKBONE},{_TRAINER},{_HEAD}", options=_SMALL_IMAGES | schedule, export_weights=weights, **settings
    )
    file = {f"{defaults.LOADING_TRAINER}.file": weights}
    loaded = run(f"{_BACKBONE},{defaults.LOADING_TRAINER},{_HEAD}", options={**_SMALL_IMAGES, **file}, **settings)

    accuracy = trained["runs"][0]["training"][_TRAINER][-1]["accuracy"]
    if accuracy < _LEAST_ACCURACY:
        raise FscilError(f"Training reached only {accuracy:.0f}% on four plain colours.")
    found, expected = (
        torch.tensor([row["accuracy"] for row in one["runs"][0]["sessions"]]) for one in (loaded, trained)
    )
    agreement = require_close("figures of the exported weights", found, expected, _TOLERANCES["fp32"])
    return f"trained to {accuracy:.0f}%, {agreement}"


def saving(hardware: Hardware) -> str:
    """A model that has grown on the device answers alike from its file, there and on the CPU."""
    *base_classes, novel_class = coloured_classes(12, seed=0).items()
    queries = list(itertools.chain(*coloured_classes(2, seed=1).values()))
    model = fit(dict(base_classes), [TinyTransformer, _HEAD], **_flags_of(hardware))
    model.add(dict([novel_class]))
    file = cache_folder() / "model.safetensors"
    model.save(file)

    def probabilities(one: Model) -> Tensor:
        answers = one.predict(queries, top=len(model.classes))
        return torch.tensor([[dict(answer.top)[name] for name in model.classes] for answer in answers])

    here, on_cpu = (load(file, plugins=[TinyTransformer], **_flags_of(one)) for one in (hardware, CPU))
    found = torch.stack([probabilities(here), probabilities(on_cpu)])
    return require_close("probabilities", found, probabilities(model).expand_as(found), _TOLERANCES[hardware.precision])


def _flags_of(hardware: Hardware) -> dict[str, Any]:
    return {"device": hardware.name, "precision": hardware.precision}


class _Interrupted(BaseException):
    """Stands for a kill."""


def resuming(hardware: Hardware) -> str:
    """A training of one step an epoch is interrupted in its second, and then ends as an unbroken one does."""
    data = read_labelled(coloured_classes(4, seed=0))
    options = {**_SMALL_IMAGES, f"{_TRAINER}.epochs": 3, f"{_TRAINER}.lr": GENTLE_RATE}
    # Only fp32 keeps a card's rounding, which differs from run to run, below a lost momentum.
    in_fp32 = hardware.plain()

    def train(steps_until_kill: int | None = None) -> tuple[Tensor, int]:
        """Return what training added to the parameters, and its number of steps."""
        steps = []

        def note_step(step: int) -> None:
            steps.append(step)
            if step == steps_until_kill:
                raise _Interrupted

        engine = engine_of(f"{_BACKBONE},{_TRAINER}", in_fp32, options)
        updates = watch_updates(engine.branches[0].trainers[0])
        with after_each_step(note_step):
            engine.train(images_of(data), [item.label for item in data.items], data.classes)
        return updates(), len(steps)

    with empty_cache():
        expected, _ = train()
    with contextlib.suppress(_Interrupted):
        train(steps_until_kill=2)
    found, steps = train()
    if steps != 2:
        raise FscilError(f"It took {steps} steps after the interruption, and 2 were left.")
    return require_close("updates", found, expected, TOLERANCE_OF_TRAINING if hardware.name == "cuda" else 0)


def cuda_graphs(hardware: Hardware) -> str:
    """The captured network has the eager one's gradients and statistics, also when it is replayed on new images."""
    eager = engine_of(f"{_BACKBONE},{_TRAINER}", hardware).networks[0].build().train()
    twin = copy.deepcopy(eager)
    compiled = CompiledIfPossible(twin)
    with hardware.seeded("cuda graphs") as generator, true_fp32():
        for _ in range(3):
            images = torch.randn(64, 32, 32, 3, generator=generator, device=hardware.device).permute(0, 3, 1, 2)
            for network, call in ((eager, eager), (twin, compiled)):
                network.zero_grad()
                call(images).square().mean().backward()
    if compiled.failure:
        raise compiled.failure

    def gradients(network: nn.Module) -> Tensor:
        return torch.cat([one.grad.flatten() for one in network.parameters() if one.grad is not None])

    def statistics(network: nn.Module) -> Tensor:
        return torch.cat([buffer.flatten() for buffer in network.buffers()])

    return ", ".join(
        require_close(part.__name__, part(twin), part(eager), TOLERANCE_OF_TRAINING) for part in (gradients, statistics)
    )
