"""SAVC's views of an image: its fixed transforms, and the random crops on which it trains."""

from collections.abc import Callable

import attrs
import torch
from torch import Tensor

from fscil_plugins import Canvases, Images
from fscil_plugins.training import crop_boxes, distort_colours, random_boxes, standard_view

LOCAL_CROPS = 4

_MIN_LOCAL_SIDE = 4
_MIN_OVERLAP = 0.1
_OVERLAP_ATTEMPTS = 10


def fantasise(images: Tensor, views: int) -> Tensor:
    """Put each image through 2 or 12 fixed transforms. In the result `[N * views, 3, H, W]`, its views are adjacent.

    The 2 are the identity and a half turn. The 12 are the four quarter turns, each in three cyclic channel orders.
    """
    if views == 2:
        transformed = [images, images.flip(2, 3)]
    else:
        transformed = []
        for quarter_turns in range(4):
            rotated = images.rot90(quarter_turns, (2, 3))
            transformed += [rotated.roll(-shift, 1) for shift in range(3)]
    return torch.stack(transformed, 1).flatten(0, 1)


def joint_labels(labels: Tensor, views: int) -> Tensor:
    """Give each pair of a class and a transform its own label, in the order of the images that `fantasise` returns."""
    transforms = torch.arange(views, device=labels.device)
    return (labels[:, None] * views + transforms).flatten()


def overlapping_boxes(key_boxes: Tensor, draw_boxes: Callable[[], Tensor], attempts: int = _OVERLAP_ATTEMPTS) -> Tensor:
    """For each key box, return the first drawn box that has a tenth of its area inside it, or else the closest one."""
    boxes = torch.stack([draw_boxes() for _ in range(attempts)])
    corners, sizes = boxes.split(2, dim=-1)
    key_corners, key_sizes = key_boxes.split(2, dim=-1)

    overlap_starts = corners.maximum(key_corners)
    overlap_ends = (corners + sizes).minimum(key_corners + key_sizes)
    overlaps = (overlap_ends - overlap_starts).clamp(min=0).prod(-1) / sizes.prod(-1)

    # Clamping makes all sufficient overlaps tie, and `argmax` returns the first of a tie.
    chosen_attempts = overlaps.clamp(max=_MIN_OVERLAP).argmax(0)
    return boxes[chosen_attempts, torch.arange(len(key_boxes), device=key_boxes.device)]


@attrs.frozen(kw_only=True)
class CroppedBatch:
    """One batch's crops, each under every fixed transform and ready for the network.

    Attributes:
        standard: the crops that are classified, under the benchmark's training transform.
        keys: the global crops for the key encoder.
        global_queries: other global crops, which are contrasted with the keys.
        local_queries: `LOCAL_CROPS` batches of small crops that overlap the keys, one batch after another.
        labels: the joint labels of one batch of crops.
    """

    standard: Tensor
    keys: Tensor
    global_queries: Tensor
    local_queries: Tensor
    labels: Tensor


@attrs.frozen(kw_only=True)
class MultiCrop:
    """SAVC's augmentation. The fields are the options of `savc` that have the same names."""

    views: int
    global_area: tuple[float, ...]
    local_area: tuple[float, ...]
    local_scale: float

    def draw(self, images: Images, canvases: Canvases, labels: Tensor, generator: torch.Generator) -> CroppedBatch:
        """Crop a batch of canvases. `images` gives the crops' size and normalisation."""
        global_side = images.preprocessing.size
        local_side = max(_MIN_LOCAL_SIDE, round(global_side * self.local_scale))

        def draw_global_boxes() -> Tensor:
            return random_boxes(canvases.aspects, generator, self.global_area)

        def draw_local_boxes() -> Tensor:
            return random_boxes(canvases.aspects, generator, self.local_area)

        def distorted_crops(boxes: Tensor, side: int) -> Tensor:
            crops = crop_boxes(canvases, boxes, side, generator)
            return self._network_input(images, distort_colours(crops, generator))

        key_boxes = draw_global_boxes()
        keys = distorted_crops(key_boxes, global_side)
        local_boxes = [overlapping_boxes(key_boxes, draw_local_boxes) for _ in range(LOCAL_CROPS)]
        local_queries = torch.cat([distorted_crops(boxes, local_side) for boxes in local_boxes])
        standard = self._network_input(images, standard_view(canvases, global_side, generator))
        global_queries = distorted_crops(draw_global_boxes(), global_side)
        return CroppedBatch(
            standard=standard,
            keys=keys,
            global_queries=global_queries,
            local_queries=local_queries,
            labels=joint_labels(labels, self.views),
        )

    def _network_input(self, images: Images, crops: Tensor) -> Tensor:
        transformed = fantasise(images.normalise(crops), self.views)
        return transformed.contiguous(memory_format=torch.channels_last)
