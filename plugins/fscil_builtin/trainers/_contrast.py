"""SAVC's training loss: joint classification, and supervised contrast in MoCo's manner."""

import copy
from collections.abc import Callable

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import Canvases, Images

from .._maths import cosines, unit
from . import _augment

_SCALE = 16
_TEMPERATURE = 0.07
_LOCAL_CROPS = 4
_GLOBAL_SHARE = 0.2


def fantasise(images: Tensor, views: int) -> Tensor:
    """Each image under each of 2 or 12 fixed transforms, `[N * views, 3, H, W]`. Joint labels are y * views + m."""
    if views == 2:
        changed = [images, images.flip(2, 3)]
    else:
        turned = [images.rot90(turns, (2, 3)) for turns in range(4)]
        changed = [image.roll(-shift, 1) for image in turned for shift in range(3)]
    return torch.stack(changed, 1).flatten(0, 1)


def contrastive_loss(queries: Tensor, keys: Tensor, labels: Tensor, queue: Tensor, queued_labels: Tensor) -> Tensor:
    """Each positive, the query's own key or a queued one with its label, competes with the negatives alone."""
    similarity = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ queue.T], 1).float() / _TEMPERATURE
    positive = F.pad(labels[:, None] == queued_labels, (1, 0), value=True)
    negatives = similarity.masked_fill(positive, -1e9).logsumexp(1, keepdim=True)
    return ((F.softplus(negatives - similarity) * positive).sum(1) / positive.sum(1)).mean()


def overlapping_boxes(key: Tensor, draw: Callable[[], Tensor], tries: int = 10) -> Tensor:
    """For each key box, the first drawn box that has a tenth of its area inside it, or else the one nearest to that."""
    boxes = torch.stack([draw() for _ in range(tries)])
    ends = (boxes[..., :2] + boxes[..., 2:]).minimum(key[:, :2] + key[:, 2:])
    inside = (ends - boxes[..., :2].maximum(key[:, :2])).clamp(min=0).prod(2) / boxes[..., 2:].prod(2)
    return boxes[inside.clamp(max=0.1).argmax(0), torch.arange(len(key), device=key.device)]


@attrs.frozen
class Crops:
    views: int
    global_area: tuple[float, ...]
    local_area: tuple[float, ...]
    local_scale: float


class Contrast(nn.Module):
    """The projector, the momentum encoder and the queue."""

    queue: Tensor
    queued_labels: Tensor

    def __init__(self, network: nn.Module, dimensions: int, width: int, length: int, momentum: float) -> None:
        super().__init__()
        self.momentum = momentum
        self.projector = nn.Sequential(nn.Linear(dimensions, dimensions), nn.ReLU(), nn.Linear(dimensions, width))
        self.key_encoder = copy.deepcopy(nn.Sequential(network, self.projector)).requires_grad_(False)
        self.register_buffer("queue", unit(torch.randn(length, width)))
        self.register_buffer("queued_labels", torch.full((length,), -1))

    @torch.no_grad()
    def _keys(self, network: nn.Module, images: Tensor) -> Tensor:
        for key, query in zip(
            self.key_encoder.parameters(), [*network.parameters(), *self.projector.parameters()], strict=True
        ):
            key.lerp_(query, 1 - self.momentum)
        return unit(self.key_encoder(images)).float()

    def loss(
        self,
        network: nn.Module,
        head: Tensor,
        images: Images,
        canvases: Canvases,
        labels: Tensor,
        crops: Crops,
        generator: torch.Generator,
    ) -> Tensor:
        """The loss of one batch, whose keys then join the queue. `head` has a row for each joint label."""
        side = images.preprocessing.size
        joint = (labels[:, None] * crops.views + torch.arange(crops.views, device=labels.device)).flatten()

        def prepared(pixels: Tensor) -> Tensor:
            return fantasise(images.normalise(pixels), crops.views).contiguous(memory_format=torch.channels_last)

        def crop(boxes: Tensor, size: int) -> Tensor:
            return prepared(_augment.distort_colours(_augment.cut(canvases, boxes, size, generator), generator))

        def draw(area: tuple[float, ...]) -> Tensor:
            return _augment.random_boxes(canvases.aspects, generator, area)

        def contrast(pixels: Tensor, repeats: int) -> Tensor:
            queries = unit(self.projector(network(pixels)))
            return contrastive_loss(
                queries, keys.repeat(repeats, 1), joint.repeat(repeats), self.queue, self.queued_labels
            )

        key_boxes = draw(crops.global_area)
        keys = self._keys(network, crop(key_boxes, side))
        local_boxes = [overlapping_boxes(key_boxes, lambda: draw(crops.local_area)) for _ in range(_LOCAL_CROPS)]
        local = torch.cat([crop(boxes, max(4, round(side * crops.local_scale))) for boxes in local_boxes])
        standard = network(prepared(_augment.standard_view(canvases, side, generator)))
        total = (
            F.cross_entropy(_SCALE * cosines(standard, head), joint)
            + _GLOBAL_SHARE * contrast(crop(draw(crops.global_area), side), 1)
            + (1 - _GLOBAL_SHARE) * contrast(local, _LOCAL_CROPS)
        )
        self.queue = torch.cat([keys, self.queue])[: len(self.queue)]
        self.queued_labels = torch.cat([joint, self.queued_labels])[: len(self.queue)]
        return total
