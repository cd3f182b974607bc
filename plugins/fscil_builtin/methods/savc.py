from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from fscil_plugins import FscilError, Images, Method, Queries, Session, Training, hookimpl, learned, option
from fscil_plugins.training import Batch, LoopTrainer

from .._maths import append, unit
from ._resnet import require_resnet, split_before_last_stage
from ._savc_contrast import LOGIT_SCALE, Contrast
from ._savc_views import MultiCrop, fantasise

_FINETUNING_STEPS = 10
_FINETUNING_MOMENTUM = 0.9
_FINETUNING_DAMPENING = 0.9

# This counts the images that reach the network, which are `views` times as many as those that are encoded.
_ENCODING_BATCH_SIZE = 128


def mean_cosines(features: Tensor, prototypes: Tensor, views: int) -> Tensor:
    """Return `[N, C]`: the cosine between an image's view and the same view of a class, averaged over the views.

    Each row of `features` and of `prototypes` holds all views side by side.
    """
    return _normalise_each_view(features, views) @ _normalise_each_view(prototypes, views).T / views


def _normalise_each_view(rows: Tensor, views: int) -> Tensor:
    return unit(rows.unflatten(1, (views, -1))).flatten(1)


class Savc(LoopTrainer, Method):
    """Treats each class under each fixed transform as a class, trains with supervised contrast, and scores all views.

    An image's features are those of all its views side by side, so they are cached like any other features.

    It departs from the released code in four ways. It keeps the last epoch, instead of the best one on test data.
    Each local crop is paired with the key of its own transform, whereas a reshape there mixes them up. Colour jitter is
    the same as in `alice`. Fine-tuning moves the key encoder and queues keys in every step, as base training does. The
    released code queues only the last step's, and its update of the key encoder has no effect.
    """

    paper = "Song et al., 2023 (SAVC)"
    quick_options: ClassVar = {"epochs": 1, "queue": 64}

    epochs: int = 600
    schedule: Literal["steps", "cosine"] = "cosine"
    views: int = option(2, "The number of fixed transforms: 2 (a half turn) or 12 (quarter turns and channel orders).")
    embedding: int = option(32, "The width of the projector's output.", least=1)
    key_momentum: float = option(0.995, "The momentum with which the key encoder follows the network.", least=0, most=1)
    queue: int = option(8192, "The number of keys in the queue.", least=1)
    global_area: tuple[float, ...] = option(
        (0.9, 1.0), "The smallest and largest area of a global crop, as fractions of the image.", above=0, most=1
    )
    local_area: tuple[float, ...] = option(
        (0.2, 0.7), "The smallest and largest area of a local crop, as fractions of the image.", above=0, most=1
    )
    local_scale: float = option(18 / 32, "The side of a local crop, as a fraction of the image size.", above=0, most=1)
    finetune: bool = option(False, "Fine-tune for ten steps of the training loss in each later session.", recipe=False)
    finetune_optimiser: Literal["adam", "sgd"] = option("adam", "The optimiser for fine-tuning.", recipe=False)
    finetune_lr: float = option(1e-3, "The new prototypes' learning rate in fine-tuning.", above=0, recipe=False)
    projector_rate: float = option(
        0.01, "The projector's learning rate in fine-tuning, as a multiple of finetune_lr.", least=0, recipe=False
    )
    stage_rate: float = option(
        0.02,
        "The learning rate of the backbone's last stage in fine-tuning, as a multiple of finetune_lr.",
        least=0,
        recipe=False,
    )

    contrast: dict[str, Tensor] = learned()
    prototypes: Tensor = learned()
    network: dict[str, Tensor] = learned()

    def check_options(self) -> None:
        if self.views not in (2, 12):
            raise FscilError(f"views must be 2 or 12, not {self.views}.")
        if any(len(area) != 2 or area[0] > area[1] for area in (self.global_area, self.local_area)):
            raise FscilError("global_area and local_area each take two numbers, the smaller first.")
        if self.auto_augment:
            raise FscilError("SAVC has its own augmentation. Leave auto_augment off.")

    @property
    def needs(self) -> tuple[str, ...]:
        return ("images",) if self.finetune else ()

    @property
    def _multi_crop(self) -> MultiCrop:
        return MultiCrop(
            views=self.views, global_area=self.global_area, local_area=self.local_area, local_scale=self.local_scale
        )

    def _new_contrast(self, network: nn.Module, dimensions: int, device: torch.device) -> Contrast:
        with device:
            return Contrast(network, dimensions, self.embedding, self.queue, self.key_momentum)

    @torch.no_grad()
    def _current_features(self, cached_features: Tensor, images: Images | None) -> Tensor:
        """Return the cached features, or encode the images again if fine-tuning has changed the network."""
        if not images or not self.network:
            return cached_features
        network = images.network(self.network)
        batches = images.batches(_ENCODING_BATCH_SIZE // self.views)
        return torch.cat([self.encode(network, batch) for batch in batches])

    def _finetuning_optimiser(
        self, new_prototypes: Tensor, projector: nn.Module, last_stage: nn.Module
    ) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [
            {"params": [new_prototypes], "lr": self.finetune_lr},
            {"params": projector.parameters(), "lr": self.finetune_lr * self.projector_rate},
            {"params": last_stage.parameters(), "lr": self.finetune_lr * self.stage_rate},
        ]
        if self.finetune_optimiser == "sgd":
            return torch.optim.SGD(groups, momentum=_FINETUNING_MOMENTUM, dampening=_FINETUNING_DAMPENING)
        return torch.optim.Adam(groups, fused=True)

    def _finetune(self, session: Session, images: Images, new_prototypes: Tensor) -> Tensor:
        """Train the new prototypes, the projector and the last stage on the shots, and return the new prototypes."""
        dimensions = new_prototypes.shape[1] // self.views
        network = images.network(self.network).requires_grad_(False)
        contrast = self._new_contrast(network, dimensions, session.device).eval()
        contrast.load_state_dict(self.contrast)

        _, last_stage = split_before_last_stage(network)
        last_stage.requires_grad_()
        new_prototypes.requires_grad_()
        optimiser = self._finetuning_optimiser(new_prototypes, contrast.projector, last_stage)

        shots = images.canvases().take(torch.arange(len(images), device=session.device))
        for _ in range(_FINETUNING_STEPS):
            head = torch.cat([self.prototypes, new_prototypes]).view(-1, dimensions)
            crops = self._multi_crop.draw(images, shots, session.labels, session.generator)
            optimiser.zero_grad()
            loss, _ = contrast.loss(network, head, crops)
            loss.backward()
            optimiser.step()

        self.network = network.state_dict()
        self.contrast = contrast.state_dict()
        return new_prototypes.detach()

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        require_resnet(network)

    @hookimpl
    def train_base(self, training: Training) -> None:
        head = nn.Linear(training.dimensions, training.classes * self.views, bias=False, device=training.device)
        contrast = self._new_contrast(training.network, training.dimensions, training.device)

        def loss(batch: Batch) -> Tensor:
            crops = self._multi_crop.draw(training.images, batch.canvases, batch.labels, training.generator)
            total, logits = contrast.loss(training.network, head.weight, crops)
            batch.record_accuracy(logits, crops.labels)
            return total

        self.fit(training, nn.ModuleList([head, contrast]), loss)
        self.contrast = contrast.state_dict()

    @hookimpl
    def encode(self, network: nn.Module, images: Tensor) -> Tensor:
        features_by_view = network(fantasise(images, self.views))
        return features_by_view.unflatten(0, (-1, self.views)).flatten(1)

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.prototypes = session.class_means()

    @hookimpl
    def on_session(self, session: Session) -> None:
        features = self._current_features(session.features, session.images)
        new_prototypes = session.class_means(features)
        if self.finetune:
            assert session.images
            new_prototypes = self._finetune(session, session.images, new_prototypes)
        self.prototypes = append(self.prototypes, new_prototypes)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        features = self._current_features(queries.features, queries.images)
        return LOGIT_SCALE * mean_cosines(features, self.prototypes, self.views)
