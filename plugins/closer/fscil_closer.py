import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from fscil_plugins import Canvases, Preset, Training, hookimpl, option
from fscil_plugins.training import Batch, LoopTrainer, auto_augment, padded_crop, resized_crop

VIEWS = 3
SCALE = 32


def contrast(cosines: Tensor, images: Tensor) -> Tensor:
    """InfoNCE without labels: a view's positives are the other views of its image."""
    is_itself = torch.eye(len(cosines), dtype=torch.bool, device=cosines.device)
    log_shares = (SCALE * cosines).masked_fill(is_itself, -torch.inf).log_softmax(1)
    is_positive = (images[:, None] == images) & ~is_itself
    return -torch.where(is_positive, log_shares, 0).sum() / is_positive.sum()


def closeness(cosines: Tensor, labels: Tensor) -> Tensor:
    """The mean cosine of the views of different classes."""
    differ = labels[:, None] != labels
    return (cosines * differ).sum() / differ.sum().clamp(min=1)


class Closer(LoopTrainer):
    """Spreads each class by contrast, and pulls the classes together. Follow it with `np`."""

    paper = "Oh et al., 2024 (CLOSER)"

    epochs: int = 200
    milestones: tuple[float, ...] = (0.8, 0.9)
    auto_augment: bool = True
    contrast_weight: float = option(0.1, "The weight of the contrast between views.", least=0)
    pull_weight: float = option(1.0, "The weight of the pull between classes.", least=0)

    def augment(self, canvases: Canvases, side: int, generator: Generator) -> Tensor:
        crops = resized_crop(canvases, side, generator, area_range=(0.25, 1.0))
        first_coin, second_coin = torch.rand(2, len(crops), 1, 1, 1, generator=generator, device=crops.device) < 0.5
        if canvases.pixels.shape[1] == side:  # The images have the network's size already, as CIFAR's do.
            crops = torch.where(first_coin, padded_crop(canvases, generator), crops)
        return torch.where(second_coin, auto_augment(crops, generator), crops) if self.auto_augment else crops

    @hookimpl
    def train_base(self, training: Training) -> None:
        head = nn.Linear(training.dimensions, training.classes, bias=False, device=training.device)

        def loss(batch: Batch) -> Tensor:
            features = F.normalize(training.network(torch.cat(batch.views(VIEWS))))
            labels = batch.labels.repeat(VIEWS)
            logits = SCALE * features @ F.normalize(head.weight).T
            batch.record_accuracy(logits, labels)
            cosines = (features @ features.T).float()
            return (
                F.cross_entropy(logits, labels)
                + self.contrast_weight * contrast(cosines, batch.rows.repeat(VIEWS))
                - self.pull_weight * closeness(cosines, labels)
            )

        self.fit(training, head, loss)


PRESET = Preset(summary="CLOSER, with its authors' settings for CIFAR-100.", plugins="resnet20,closer,np")
