import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.hooks import RemovableHandle

from fscil_plugins import Canvases, FscilError, Pixels, Trainer, Training, hookimpl, option
from fscil_plugins.training import Batch, ClassSampler, Stage, resized_crop, run_stage, shuffled_batches

from .._maths import cosines, unit

_SCALE = 16
_HEAD_LR = 1e-3
_IMAGES_PER_FIRST_WEIGHT = 5
_WARMUP_STEPS = 10

# A training of one pass sees no image twice, so its crops stay close to those of a test.
_CROP_AREAS = (0.85, 1.0)


class _WithLowRankUpdate(nn.Module):
    """A linear layer beside a product of two thin ones, which starts at zero."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        up_projection = nn.Linear(rank, layer.out_features, bias=False)
        nn.init.zeros_(up_projection.weight)
        self.layer = layer
        self.update = nn.Sequential(nn.Linear(layer.in_features, rank, bias=False), up_projection)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layer(tokens) + self.update(tokens)


class QuickLora(Trainer):
    """Tunes low-rank updates of a frozen ViT's attention, in a single pass over the base images that suits a CPU.

    Four things let it learn in so few steps: a cosine head that starts from class means, Adam on small batches, nearly
    whole images, and leaving out a share of their patches.
    """

    paper = "Hu et al., 2022 (LoRA), with a schedule of our own"
    reads = ()
    check_backbone = "dino"

    epochs: int = option(1, "The number of passes over the base images. The schedule scales with it.", least=0)
    batch_size: int = option(8, "The number of images per step.", least=2)
    lr: float = option(1e-3, "The highest learning rate, which then falls along a cosine.", above=0)
    rank: int = option(8, "The rank of each block's update.", least=1)
    dropped_patches: float = option(0.5, "The share of an image's patches that a step leaves out.", least=0, most=0.9)

    @hookimpl
    def prepare_network(self, network: Any) -> None:
        from timm.models import VisionTransformer

        if not isinstance(network, VisionTransformer) or not all(hasattr(one, "attn") for one in network.blocks):
            raise FscilError("It needs one of timm's plain vision transformers as its backbone, such as vit-b16.")
        network.requires_grad_(False)
        for block in network.blocks:
            block.attn.qkv = _WithLowRankUpdate(block.attn.qkv, self.rank)

    @hookimpl
    def train_base(self, training: Training) -> None:
        network = training.network
        head = nn.ParameterList([_first_weights(training)])
        updates = [parameter for parameter in network.parameters() if parameter.requires_grad]
        groups = [{"params": updates, "lr": self.lr}, {"params": head.parameters(), "lr": _HEAD_LR}]
        optimiser = torch.optim.Adam(groups, fused=True)

        def batches() -> list[Tensor]:
            return shuffled_batches(len(training.labels), self.batch_size, training.generator)

        def loss(batch: Batch) -> Tensor:
            logits = _SCALE * cosines(network(batch.view()), head[0])
            batch.record_accuracy(logits)
            return F.cross_entropy(logits, batch.labels)

        steps = max(1, self.epochs * len(batches()))
        stage = Stage(
            name=training.main_stage,
            modules=nn.ModuleList([network, head]),
            optimiser=optimiser,
            epochs=self.epochs,
            batches=batches,
            loss=loss,
            schedule=LambdaLR(optimiser, lambda step: _rate_factor(step, steps)),
            schedule_by="step",
            augmentation=_nearly_whole,
        )
        with _dropping_patches(network, self.dropped_patches):
            run_stage(training, stage)


@torch.no_grad()
def _first_weights(training: Training) -> Tensor:
    """Return the mean direction of a few images of each class. All of them would cost as much as the training."""
    sampler = ClassSampler(training.labels)
    rows = sampler.distinct_rows(training.labels.unique(), _IMAGES_PER_FIRST_WEIGHT, training.generator)
    network = training.network.eval()
    features = torch.cat([network(batch) for batch in training.images.select(rows.flatten().tolist()).batches()])
    return unit(unit(features).unflatten(0, rows.shape).mean(1))


def _dropping_patches(network: Any, share: float) -> RemovableHandle:
    """Return a context in which the blocks get the class token, and a random part of each image's patches."""
    from timm.layers import PatchDropout

    drop = PatchDropout(share, network.num_prefix_tokens)
    return network.blocks.register_forward_pre_hook(lambda _, inputs: drop(*inputs))


def _rate_factor(step: int, steps: int) -> float:
    return min((step + 1) / _WARMUP_STEPS, (1 + math.cos(math.pi * step / steps)) / 2)


def _nearly_whole(canvases: Canvases, side: int, generator: Generator) -> Pixels:
    return resized_crop(canvases, side, generator, _CROP_AREAS)
