"""Encoding and training as the field's code bases write them, for fscil's speed to be measured against."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

TRAINING_BATCH = 256

_ENCODING_BATCH = 64
_MOST_WORKERS = 8

_IMAGENET = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_CIFAR = transforms.Normalize((0.507, 0.487, 0.441), (0.267, 0.256, 0.276))


class _LabelledImages(Dataset[tuple[Tensor, int]]):
    """Image files or arrays, which go through torchvision's transforms one by one."""

    def __init__(self, sources: Sequence[Path | np.ndarray], labels: Sequence[int], *steps: object) -> None:
        self.sources = sources
        self.labels = labels
        self.transform = transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        source = self.sources[row]
        image = Image.open(source).convert("RGB") if isinstance(source, Path) else Image.fromarray(source)
        return self.transform(image), self.labels[row]


def _loader(dataset: _LabelledImages, batch: int, device: torch.device, shuffle: bool = False) -> DataLoader[Any]:
    workers = min(_MOST_WORKERS, torch.get_num_threads())
    return DataLoader(dataset, batch, shuffle=shuffle, num_workers=workers, pin_memory=device.type == "cuda")


def encode(network: nn.Module, files: Sequence[Path], device: torch.device) -> Tensor:
    """Run a timm model over a `DataLoader`, as easyfsl's `predict_embeddings` does."""
    resize = transforms.Resize(256, transforms.InterpolationMode.BICUBIC)
    steps = resize, transforms.CenterCrop(224), transforms.ToTensor(), _IMAGENET
    loader = _loader(_LabelledImages(files, [0] * len(files), *steps), _ENCODING_BATCH, device)
    with torch.no_grad():
        return torch.cat([network(images.to(device)).cpu() for images, _ in loader])


def train(
    model: nn.Module, arrays: Sequence[np.ndarray], labels: Sequence[int], epochs: int, device: torch.device
) -> None:
    """Train a network with its head as CEC's loop does, which augments each image through PIL."""
    steps = transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip(), transforms.ToTensor(), _CIFAR
    loader = _loader(_LabelledImages(arrays, labels, *steps), TRAINING_BATCH, device, shuffle=True)
    optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, nesterov=True, weight_decay=5e-4)
    for _ in range(epochs):
        for images, targets in loader:
            loss = F.cross_entropy(model(images.to(device)), targets.to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            loss.item()
