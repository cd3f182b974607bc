"""Writes a trained network and its head in the layout of CEC's code base, which the trainer `checkpoint` reads."""

from collections.abc import Sequence

import attrs
import torch
import torch.nn.functional as F
from loguru import logger

from ..._common.errors import FscilError
from ..._common.outputs import OutputFile
from ..hardware import Hardware
from .branch import Branch
from .network import Network


def check_weights_export(file: OutputFile, branches: Sequence[Branch]) -> None:
    """Refuse an export that can't work, so that nothing is trained for it."""
    path = file.path
    trained = [branch for branch in branches if branch.trainer]
    if len(trained) != 1:
        raise FscilError(f"Exporting weights takes exactly one backbone with a trainer, and there are {len(trained)}.")
    if path.suffix == ".safetensors":
        raise FscilError(f"Exported weights are in torch's format, as the field's are. Name the file {path.stem}.pth.")
    file.check()
    _require_plain_network(trained[0])


def write_weights(
    file: OutputFile,
    networks: Sequence[Network],
    trained_classes: Sequence[str],
    all_classes: int,
    marks: Sequence[int],
) -> None:
    """Write the one trained network. Its head gets a row of zeros for each later class, as CEC's code expects.

    `marks` stand for the images that it was trained on, so that no later run tests on them. Nor does one take
    any of the `trained_classes` for a novel class.
    """
    (network,) = [network for network in networks if network.branch.trainer]
    backbone = network.branch.backbone.plugin
    state = network.module.state_dict()
    tensors = {
        f"module.encoder.{backbone.checkpoint_key(key)}": value.cpu().contiguous() for key, value in state.items()
    }

    head = network.exports().get("head") if "head" in network.declared_exports else None
    # A head has only the base classes' rows, and doesn't fit a network that later sessions have changed.
    if head is not None and not (network.branch.trains_in_sessions and len(head) < len(trained_classes)):
        if len(head) != len(trained_classes):
            raise FscilError("The network was trained on classes that the model has lost, so no file could name them.")
        tensors["module.fc.weight"] = F.pad(head.cpu(), (0, 0, 0, all_classes - len(head)))

    checkpoint: dict[str, object] = {
        "params": tensors,
        "base_classes": list(trained_classes),
        "preprocessing": attrs.asdict(network.branch.preprocessing),
    }
    seen_before = [trainer.plugin.images_seen() or () for trainer in network.branch.trainers]
    checkpoint["images_seen"] = torch.tensor(sorted(set(marks).union(*seen_before)), dtype=torch.long, device="cpu")
    with file.writing() as scratch, scratch.open("wb") as stream:
        try:
            torch.save(checkpoint, stream)
        except RuntimeError as error:  # This is how torch reports a full disk.
            raise OSError from error


def _require_plain_network(branch: Branch) -> None:
    """The file holds no code, so it can't bring along a trainer's layers, or its way of encoding."""
    trainer = branch.trainer
    assert trainer
    hardware = Hardware.choose("cpu")
    prepared = Network(branch, hardware, seed=0).build()
    plain = Network(attrs.evolve(branch, trainers=()), hardware, seed=0).build()
    if prepared.state_dict().keys() != plain.state_dict().keys():
        raise FscilError(
            f"'{trainer.alias}' changes the layers of '{branch.alias}', so `checkpoint` couldn't load these weights. "
            "Share a model file from `fscil fit` instead."
        )
    for member in branch.members[1:]:
        if member.implements("encode") or member.implements("wrap_encode"):
            logger.warning("'{}' encodes in its own way. The exported network gives plain features.", member.alias)
