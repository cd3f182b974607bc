"""BiDist's base session, which is cosine training."""

from torch import nn

from fscil_plugins import hookimpl

from ..trainers.cosine import Cosine
from ._resnet import require_resnet


class BiDistTraining(Cosine):
    """The part of `bidist` that decides the network. Editing the head in bidist.py trains nothing again."""

    epochs: int = 200
    batch_size: int = 256
    milestones: tuple[float, ...] = (0.6, 0.8)
    auto_augment: bool = True
    scale: float = 10.0
    learn_scale: bool = True

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        require_resnet(network)
