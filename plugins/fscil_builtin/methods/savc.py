from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from fscil_plugins import Images, Method, Queries, Session, hookimpl, learned, option

from .._maths import append, unit
from ._resnet import split_before_last_stage
from ._savc_contrast import LOGIT_SCALE
from ._savc_training import SavcTraining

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


class Savc(SavcTraining, Method):
    """Treats each class under each fixed transform as a class, trains with supervised contrast, and scores all views.

    An image's features are those of all its views side by side, so they are cached like any other features.

    It departs from the released code in four ways. It keeps the last epoch, instead of the best one on test data.
    Each local crop is paired with the key of its own transform, whereas a reshape there mixes them up. Colour jitter is
    the same as in `alice`. Fine-tuning moves the key encoder and queues keys in every step, as base training does. The
    released code queues only the last step's, and its update of the key encoder has no effect.
    """

    paper = "Song et al., 2023 (SAVC)"
    reads = ()
    quick_options: ClassVar = {"epochs": 1, "queue": 64}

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

    prototypes: Tensor = learned()
    network: dict[str, Tensor] = learned()

    @property
    def needs(self) -> tuple[str, ...]:
        return ("images",) if self.finetune else ()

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
