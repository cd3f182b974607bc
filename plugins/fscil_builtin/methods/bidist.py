import copy
from typing import Any, ClassVar

import attrs
import torch
from torch import Tensor, nn

from fscil_plugins import Canvases, Images, Method, Queries, Session, hookimpl, learned, option
from fscil_plugins.training import standard_view

from .._maths import append, cosines, unit
from .._random import integers, permutation
from ._bidist_loss import DistillationLogits, session_loss
from ._bidist_mlps import apply_gate, apply_teacher_weighting, new_gate, new_teacher_weighting
from ._bidist_training import BiDistTraining
from ._resnet import split_before_last_stage

_EXEMPLARS_PER_STEP = 50
_SESSION_MOMENTUM = 0.9
_SESSION_WEIGHT_DECAY = 5e-4


@attrs.frozen
class _CosineBranch:
    """One branch above the shared layers: a copy of the ResNet's last stage, followed by a cosine head."""

    stage: nn.Module
    weights: Tensor
    scale: Tensor

    def logits(self, feature_maps: Tensor) -> Tensor:
        return self.scale * cosines(self.stage(feature_maps), self.weights)

    def trainable_copy(self, *, freeze_batch_norm: bool) -> "_CosineBranch":
        stage = copy.deepcopy(self.stage).requires_grad_().train(not freeze_batch_norm)
        weights = self.weights.clone().requires_grad_()
        return _CosineBranch(stage, weights, self.scale)


@attrs.frozen(kw_only=True)
class _SessionModel:
    """All that a later session runs. Only the student, the teacher weighting and the gate are trained."""

    shared_layers: nn.Module
    base: _CosineBranch
    previous: _CosineBranch
    student: _CosineBranch
    teacher_weighting: dict[str, Tensor]
    gate: dict[str, Tensor]

    def logits(self, images: Tensor) -> DistillationLogits:
        feature_maps = self.shared_layers(images)
        return DistillationLogits(
            base=self.base.logits(feature_maps),
            previous=self.previous.logits(feature_maps),
            student=self.student.logits(feature_maps),
        )


class BiDist(BiDistTraining, Method):
    """Mixes a frozen base branch and a novel branch distilled from two teachers. It stores one image per class.

    The released code has commands only for miniImageNet, and this plugin departs from it in two ways. It keeps the last
    epoch, instead of the best one on test data. Later sessions augment their images with crops and flips.
    """

    paper = "Zhao et al., 2023 (BiDist)"
    reads = ()
    quick_options: ClassVar = {"epochs": 1, "session_steps": 2}

    session_steps: int = option(100, "The number of steps in each later session.", least=1, recipe=False)
    session_lr: float = option(1e-3, "The novel branch's learning rate in later sessions.", above=0, recipe=False)
    mlp_lr: float = option(
        0.01, "The learning rate of the gate and of the MLP that weights the two teachers.", above=0, recipe=False
    )
    freeze_batch_norm: bool = option(
        False, "Keep the novel branch's batch-norm statistics, as the authors do on miniImageNet alone.", recipe=False
    )

    # The base branch has the backbone's own last stage and these class weights.
    frozen_weights: Tensor = learned()

    # The novel branch has its own class weights and its own last stage.
    weights: Tensor = learned()
    last_stage: dict[str, Tensor] = learned()

    gate: dict[str, Tensor] = learned()

    # These are the stored images as canvases. A class's label is the index of its image.
    exemplars: Tensor = learned()
    aspects: Tensor = learned()

    @property
    def needs(self) -> tuple[str, ...]:
        return ("images",)

    @property
    def stored_images(self) -> int:
        return 0 if self.exemplars is None else len(self.exemplars)

    @property
    def _base_classes(self) -> int:
        return len(self.head)

    @hookimpl
    def after_base(self, session: Session) -> None:
        assert session.images
        self.frozen_weights = session.class_means(unit(session.features))
        self.weights = self.frozen_weights
        self._store_exemplars(session, session.images.canvases(), session.features)

    @hookimpl
    def on_session(self, session: Session) -> None:
        images = session.images
        assert images
        shared_layers, base_stage, novel_stage = self._frozen_layers(images)
        feature_maps = torch.cat([shared_layers(batch) for batch in images.batches()])

        # Each branch gains the new classes' prototypes under its own features.
        self.frozen_weights = append(self.frozen_weights, session.class_means(unit(session.features)))
        previous_weights = append(self.weights, session.class_means(unit(novel_stage(feature_maps))))
        previous = _CosineBranch(novel_stage, previous_weights, self.final_scale)

        model = _SessionModel(
            shared_layers=shared_layers,
            base=_CosineBranch(base_stage, self.frozen_weights, self.final_scale),
            previous=previous,
            student=previous.trainable_copy(freeze_batch_norm=self.freeze_batch_norm),
            teacher_weighting=new_teacher_weighting(self._base_classes, session.generator),
            gate=new_gate(session.classes, session.generator),
        )
        shots = images.canvases().take(torch.arange(len(images), device=session.device))
        self._train_session(session, images, shots, model)

        trained_stage = model.student.stage.requires_grad_(False).eval()
        self.last_stage = trained_stage.state_dict()
        self.weights = model.student.weights.detach()
        self.gate = {name: layer.detach() for name, layer in model.gate.items()}
        self._store_exemplars(session, shots, trained_stage(feature_maps))

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        base_logits = self.final_scale * cosines(queries.features, self.frozen_weights)
        if not self.gate:  # There is no novel branch before the first later session.
            return base_logits

        assert queries.images
        shared_layers, _, novel_stage = self._frozen_layers(queries.images)
        features = torch.cat([novel_stage(shared_layers(batch)) for batch in queries.images.batches()])
        novel_logits = self.final_scale * cosines(features, self.weights)
        mixed_logits, _ = apply_gate(self.gate, base_logits, novel_logits)
        return mixed_logits

    def _frozen_layers(self, images: Images) -> tuple[nn.Module, nn.Module, nn.Module]:
        """Return the shared layers, the base branch's last stage and the novel branch's last stage."""
        network = images.network().requires_grad_(False)
        shared_layers, base_stage = split_before_last_stage(network)
        novel_stage = copy.deepcopy(base_stage)
        if self.last_stage:
            novel_stage.load_state_dict(self.last_stage)
        return shared_layers, base_stage, novel_stage

    def _train_session(self, session: Session, images: Images, shots: Canvases, model: _SessionModel) -> None:
        optimiser = self._session_optimiser(model)
        base_similarities = cosines(self.frozen_weights, self.frozen_weights[: self._base_classes])
        for _ in range(self.session_steps):
            canvases, labels = self._draw_batch(session, shots)
            crops = standard_view(canvases, images.preprocessing.size, session.generator)
            logits = model.logits(images.normalise(crops))

            # The base branch alone teaches the base classes, and all classes in the first later session.
            learned_shares = apply_teacher_weighting(model.teacher_weighting, base_similarities[labels])
            has_one_teacher = (labels < self._base_classes) | (session.known == self._base_classes)
            base_shares = torch.where(has_one_teacher, 1.0, learned_shares)

            loss = session_loss(
                logits, labels, base_shares, model.gate, base_classes=self._base_classes, shots=len(images)
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    def _session_optimiser(self, model: _SessionModel) -> torch.optim.SGD:
        groups: list[dict[str, Any]] = [
            {"params": [model.student.weights, *model.student.stage.parameters()], "lr": self.session_lr},
            {"params": [*model.teacher_weighting.values(), *model.gate.values()], "lr": self.mlp_lr},
        ]
        return torch.optim.SGD(groups, momentum=_SESSION_MOMENTUM, nesterov=True, weight_decay=_SESSION_WEIGHT_DECAY)

    def _draw_batch(self, session: Session, shots: Canvases) -> tuple[Canvases, Tensor]:
        """Return all the session's shots in random order, followed by some exemplars, and the labels of both."""
        order = permutation(session.generator, len(session.labels))
        replayed_classes = self._draw_replayed_classes(session)
        pixels = torch.cat([shots.pixels[order], self.exemplars[replayed_classes]])
        aspects = torch.cat([shots.aspects[order], self.aspects[replayed_classes]])
        labels = torch.cat([session.labels[order], replayed_classes])
        return Canvases(pixels, aspects, shots.may_flip), labels

    def _draw_replayed_classes(self, session: Session) -> Tensor:
        """Draw the classes whose exemplars one step replays. Novel ones get half the room, with replacement."""
        earlier_novel_classes = session.known - self._base_classes
        if earlier_novel_classes == 0:
            return permutation(session.generator, self._base_classes)[:_EXEMPLARS_PER_STEP]
        half = _EXEMPLARS_PER_STEP // 2
        novel = self._base_classes + integers(session.generator, earlier_novel_classes, half)
        base = permutation(session.generator, self._base_classes)[:half]
        return torch.cat([base, novel])

    def _store_exemplars(self, session: Session, canvases: Canvases, features: Tensor) -> None:
        """For each new class, store its image that is nearest to its weights."""
        new_classes = torch.arange(session.known, session.classes, device=session.device)
        is_other_class = session.labels[:, None] != new_classes
        similarities = cosines(features, self.weights[session.known :])
        nearest_rows = similarities.masked_fill(is_other_class, -torch.inf).argmax(0)
        nearest = canvases.take(nearest_rows)
        self.exemplars = append(self.exemplars, nearest.pixels)
        self.aspects = append(self.aspects, nearest.aspects)
