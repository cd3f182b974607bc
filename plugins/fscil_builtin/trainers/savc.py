from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from fscil_plugins import FscilError, Images, Method, Queries, Session, Training, hookimpl, learned, option

from .._maths import append, unit
from ._contrast import Contrast, Crops, fantasise
from ._loop import Batch, LoopTrainer
from ._resnet import split_at

_FINETUNING_STEPS = 10


def mean_cosines(features: Tensor, prototypes: Tensor, views: int) -> Tensor:
    """`[N, C]`: the mean over the views of the cosine between an image's view and the class's. Rows hold all views."""
    left, right = (unit(rows.unflatten(1, (views, -1))).flatten(1) for rows in (features, prototypes))
    return left @ right.T / views


class Savc(LoopTrainer, Method):
    """Makes a class of each class under each fixed transform, trains with supervised contrast, and scores all views.

    Its features are those of all views side by side, so they are cached like any others.

    Departures from the released code: the last epoch is kept, not the best on test data; each local crop is paired
    with the key of its own transform, which a reshape there mixes up; and colour jitter is as in `alice`.
    """

    paper = "Song et al., 2023 (SAVC)"
    quick_options: ClassVar = {"epochs": 1, "queue": 64}

    epochs: int = 600
    schedule: Literal["steps", "cosine"] = "cosine"
    views: int = option(2, "Fixed transforms: 2 (a half turn) or 12 (quarter turns and channel orders).")
    embedding: int = option(32, "The projector's output width.", least=1)
    key_momentum: float = option(0.995, "How slowly the key encoder follows.", least=0, most=1)
    queue: int = option(8192, "Keys in the queue.", least=1)
    global_area: tuple[float, ...] = option((0.9, 1.0), "The least and most area of a global crop.", above=0, most=1)
    local_area: tuple[float, ...] = option((0.2, 0.7), "The least and most area of a local crop.", above=0, most=1)
    local_scale: float = option(18 / 32, "A local crop's side, as a share of the image size.", above=0, most=1)
    finetune: bool = option(False, "Take ten steps of the same loss in each later session.", recipe=False)
    finetune_optimiser: Literal["adam", "sgd"] = option("adam", "For those steps.", recipe=False)
    finetune_lr: float = option(1e-3, "Their learning rate for the new prototypes.", above=0, recipe=False)
    projector_rate: float = option(0.01, "Its multiple for the projector.", least=0, recipe=False)
    stage_rate: float = option(0.02, "Its multiple for the backbone's last stage.", least=0, recipe=False)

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
    def _crops(self) -> Crops:
        return Crops(self.views, self.global_area, self.local_area, self.local_scale)

    def _new_contrast(self, network: nn.Module, dimensions: int, device: torch.device) -> Contrast:
        with device:
            return Contrast(network, dimensions, self.embedding, self.queue, self.key_momentum)

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        split_at(network, -1)

    @hookimpl
    def train_base(self, training: Training) -> None:
        network = training.network
        head = nn.Linear(training.dimensions, training.classes * self.views, bias=False, device=training.device)
        contrast = self._new_contrast(network, training.dimensions, training.device)

        def loss(batch: Batch) -> Tensor:
            data = training.images, batch.canvases, batch.labels
            return contrast.loss(network, head.weight, *data, self._crops, training.generator)

        self.fit(training, nn.ModuleList([head, contrast]), loss)
        self.contrast = contrast.state_dict()

    @hookimpl
    def encode(self, network: nn.Module, images: Tensor) -> Tensor:
        return network(fantasise(images, self.views)).unflatten(0, (-1, self.views)).flatten(1)

    @torch.no_grad()
    def _current_features(self, features: Tensor, images: Images | None) -> Tensor:
        """The cached features serve until fine-tuning has changed the network."""
        if not (images and self.network):
            return features
        network = images.network(self.network)
        return torch.cat([self.encode(network, batch) for batch in images.batches(128 // self.views)])

    def _finetuned(self, session: Session, images: Images, prototypes: Tensor) -> Tensor:
        network, dimensions = images.network(self.network).requires_grad_(False), prototypes.shape[1] // self.views
        contrast = self._new_contrast(network, dimensions, session.device).eval()
        contrast.load_state_dict(self.contrast)
        stage = split_at(network, -1)[1].requires_grad_()
        groups: list[dict[str, Any]] = [
            {"params": [prototypes.requires_grad_()], "lr": self.finetune_lr},
            {"params": contrast.projector.parameters(), "lr": self.finetune_lr * self.projector_rate},
            {"params": stage.parameters(), "lr": self.finetune_lr * self.stage_rate},
        ]
        optimiser: torch.optim.Optimizer = (
            torch.optim.SGD(groups, momentum=0.9, dampening=0.9)
            if self.finetune_optimiser == "sgd"
            else torch.optim.Adam(groups, fused=True)
        )
        canvases = images.canvases().take(torch.arange(len(images), device=session.device))
        for _ in range(_FINETUNING_STEPS):
            head = torch.cat([self.prototypes, prototypes]).view(-1, dimensions)
            optimiser.zero_grad()
            contrast.loss(network, head, images, canvases, session.labels, self._crops, session.generator).backward()
            optimiser.step()
        self.network, self.contrast = network.state_dict(), contrast.state_dict()
        return prototypes.detach()

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.prototypes = session.class_means()

    @hookimpl
    def on_session(self, session: Session) -> None:
        prototypes = session.class_means(self._current_features(session.features, session.images))
        if session.images:
            prototypes = self._finetuned(session, session.images, prototypes)
        self.prototypes = append(self.prototypes, prototypes)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return 16 * mean_cosines(self._current_features(queries.features, queries.images), self.prototypes, self.views)
