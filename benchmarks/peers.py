"""The usual ways of doing what fscil does, written as the field's code bases write them."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

IMAGENET = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
CIFAR = transforms.Normalize((0.507, 0.487, 0.441), (0.267, 0.256, 0.276))


class LabelledImages(Dataset):
    """Image files or arrays, which go through torchvision's transforms one by one."""

    def __init__(self, sources: Sequence, labels: Sequence[int], *steps: object) -> None:
        self.sources = sources
        self.labels = labels
        self.transform = transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        source = self.sources[row]
        image = Image.open(source).convert("RGB") if isinstance(source, Path) else Image.fromarray(source)
        return self.transform(image), self.labels[row]


def _loader(dataset: Dataset, batch: int, device: torch.device, shuffle: bool = False) -> DataLoader:
    workers = min(8, torch.get_num_threads())
    return DataLoader(dataset, batch, shuffle=shuffle, num_workers=workers, pin_memory=device.type == "cuda")


def encode(network: nn.Module, files: Sequence[Path], device: torch.device) -> Tensor:
    """Run a timm model over a `DataLoader`, as easyfsl's `predict_embeddings` does."""
    resize = transforms.Resize(256, transforms.InterpolationMode.BICUBIC)
    dataset = LabelledImages(
        files, [0] * len(files), resize, transforms.CenterCrop(224), transforms.ToTensor(), IMAGENET
    )
    with torch.no_grad():
        return torch.cat([network(images.to(device)).cpu() for images, _ in _loader(dataset, 64, device)])


def train(network: nn.Module, arrays: Sequence, labels: Sequence[int], epochs: int, device: torch.device) -> float:
    """Train as CEC's loop does, which augments each image through PIL, and return the seconds that it takes."""
    steps = transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip(), transforms.ToTensor(), CIFAR
    model = nn.Sequential(network, nn.Linear(64, max(labels) + 1, bias=False)).to(device)
    optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, nesterov=True, weight_decay=5e-4)
    started = time.perf_counter()
    for _ in range(epochs):
        for images, targets in _loader(LabelledImages(arrays, labels, *steps), 256, device, shuffle=True):
            loss = F.cross_entropy(model(images.to(device)), targets.to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            loss.item()
    return time.perf_counter() - started


def attention(weights: Mapping[str, Tensor], prototypes: Tensor, queries: Tensor) -> Tensor:
    """Run CEC's attention once for each query, over the prototypes and that query."""
    width = prototypes.shape[1]
    logits = []
    for batch in queries.split(100):
        nodes = torch.cat([prototypes.expand(len(batch), -1, -1), batch[:, None]], 1)
        affinities = nodes @ weights["query"] @ (nodes @ weights["key"]).mT / width**0.5
        mixed = affinities.softmax(2) @ (nodes @ weights["value"])
        updated = nodes + mixed @ weights["output"] + weights["bias"]
        updated = F.layer_norm(updated, (width,), weights["gain"], weights["shift"])
        logits.append(16 * F.cosine_similarity(updated[:, -1:], updated[:, :-1], dim=2))
    return torch.cat(logits)
