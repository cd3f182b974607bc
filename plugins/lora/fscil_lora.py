from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import FscilError, Preset, Training, hookimpl, learned, option
from fscil_plugins.training import Batch, LoopTrainer

SCALE = 16


class LowRank(nn.Module):
    """A frozen linear layer with an update of low rank, which starts at zero."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.layer = layer
        self.down = nn.Linear(layer.in_features, rank, bias=False)
        self.up = nn.Linear(rank, layer.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layer(tokens) + self.up(self.down(tokens))


@torch.no_grad()
def class_means(training: Training) -> Tensor:
    """The mean unit feature of each of a session's classes, under the network as it is now."""
    network = training.network.eval()
    features = F.normalize(torch.cat([network(images) for images in training.images.batches()]))
    return torch.stack([features[training.labels == label].mean(0) for label in training.labels.unique()])


class Lora(LoopTrainer):
    """Tunes low-rank adapters in a transformer's attention, in every session. Follow it with any head."""

    paper = "Hu et al., 2022 (LoRA)"
    check_backbone = "dino"
    reads = ()
    quick_options: ClassVar = {"epochs": 1, "session_epochs": 1}

    epochs = 5
    batch_size = 32
    optimiser = "adamw"
    lr = 1e-3
    schedule = "cosine"
    rank: int = option(8, "The rank of each adapter.", least=1)
    session_epochs: int = option(10, "The number of epochs in each later session.", least=0, recipe=False)
    session_lr: float = option(1e-4, "The learning rate in later sessions.", above=0, recipe=False)
    hold: float = option(10.0, "How firmly a later session holds features where they were.", least=0, recipe=False)

    means: Tensor = learned()

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        network.requires_grad_(False)
        attentions: list[Any] = [module for module in network.modules() if hasattr(module, "qkv")]
        if not attentions:
            raise FscilError("It needs one of timm's vision transformers as its backbone, such as dino.")
        for attention in attentions:
            attention.qkv = LowRank(attention.qkv, self.rank)

    @hookimpl
    def train_base(self, training: Training) -> None:
        head = nn.ParameterList([class_means(training)])

        def loss(batch: Batch) -> Tensor:
            logits = SCALE * F.normalize(training.network(batch.view())) @ F.normalize(head[0]).T
            batch.record_accuracy(logits)
            return F.cross_entropy(logits, batch.labels)

        self.fit(training, head, loss)
        self.means = class_means(training)

    @hookimpl
    def train_session(self, training: Training) -> None:
        before = training.images.network()  # This copy stays as the last session left it.
        targets = F.normalize(torch.cat([self.means, class_means(training)]))

        def loss(batch: Batch) -> Tensor:
            images = batch.view()
            features = F.normalize(training.network(images))
            with torch.no_grad():
                earlier = before(images)
            logits = SCALE * features @ targets.T
            batch.record_accuracy(logits)
            drift = 1 - F.cosine_similarity(features, earlier).mean()
            return F.cross_entropy(logits, batch.labels) + self.hold * drift

        self.fit(training, nn.Module(), loss, epochs=self.session_epochs, lr=self.session_lr)
        self.means = torch.cat([self.means, class_means(training)])


PRESET = Preset(summary="DINOv2 with adapters that every session tunes.", plugins="dino,lora,whitened")
