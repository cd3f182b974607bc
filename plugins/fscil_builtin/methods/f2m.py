from typing import ClassVar

import torch
from torch import Tensor, nn

from fscil_plugins import Images, Method, Queries, Session, hookimpl, learned, option

from .._maths import append, cosines
from ._f2m_losses import STEPS_PER_BOUND, distance_loss
from ._f2m_training import SESSION_LAYERS, F2MTraining, last_convolutions

_SESSION_MOMENTUM = 0.9
_SESSION_WEIGHT_DECAY = 5e-4
_KEPT_SHOTS = 5


def _class_means(features: Tensor, labels: Tensor, classes: range) -> Tensor:
    members = (labels == torch.arange(classes.start, classes.stop, device=labels.device)[:, None]).to(features.dtype)
    return members @ features / members.sum(1, keepdim=True)


class F2M(F2MTraining, Method):
    """Finds a flat minimum under noise on the last convolutions, and later tunes them within it. It stores novel shots.

    It departs from the released code in four ways. It keeps the last epoch, instead of the best one on test data, and
    the number of epochs is ours. The term that fixes the prototypes has a gradient, as in the paper. Each step of a
    later session takes all the stored shots, without augmentation. On CUB-200 it starts from ordinary ImageNet weights,
    and not from ones that F2M trained.
    """

    paper = "Shi et al., 2021 (F2M)"
    reads = ()
    quick_options: ClassVar = {"epochs": 1, "per_class": 2, "session_steps": 2}

    session_steps: int = option(
        6, "The number of steps in each later session. 0 stores no image.", least=0, recipe=False
    )
    session_lr: float = option(0.01, "The learning rate in later sessions.", above=0, recipe=False)
    bound: float = option(
        0.01, "The width of the range around its base value that a weight keeps to.", above=0, recipe=False
    )
    temperature: float = 0.05

    prototypes: Tensor = learned()
    base_classes: Tensor = learned()
    tuned_weights: dict[str, Tensor] = learned()

    # These are the novel classes' first images, as the network takes them.
    shots: Tensor = learned()
    shot_labels: Tensor = learned()

    @property
    def needs(self) -> tuple[str, ...]:
        return ("images",) if self.session_steps else ()

    @property
    def stored_images(self) -> int:
        return 0 if self.shots is None else len(self.shots)

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.prototypes = session.class_means()
        self.base_classes = session.labels.new_tensor(session.classes)

    @hookimpl
    def on_session(self, session: Session) -> None:
        if not session.images:
            self.prototypes = append(self.prototypes, session.class_means())
            return
        self._store_shots(session, session.images)
        base_prototypes = self.prototypes[: int(self.base_classes)]
        novel_classes = range(len(base_prototypes), session.classes)
        network = session.images.network().requires_grad_(False)
        base_weights = {name: one.clone() for name, one in last_convolutions(network, SESSION_LAYERS).items()}
        network.load_state_dict(self.tuned_weights or {}, strict=False)

        self._tune(network, base_weights, base_prototypes, novel_classes)
        self.tuned_weights = {name: one.detach() for name, one in last_convolutions(network, SESSION_LAYERS).items()}
        with torch.no_grad():
            self.prototypes = append(
                base_prototypes, _class_means(network(self.shots), self.shot_labels, novel_classes)
            )

    def _store_shots(self, session: Session, images: Images) -> None:
        all_rows = torch.arange(len(images), device=session.device)
        rows = torch.cat([class_rows[:_KEPT_SHOTS] for class_rows in session.by_class(all_rows)])
        self.shots = append(self.shots, torch.cat(list(images.batches()))[rows])
        self.shot_labels = append(self.shot_labels, session.labels[rows])

    def _tune(
        self, network: nn.Module, base_weights: dict[str, Tensor], base_prototypes: Tensor, novel_classes: range
    ) -> None:
        weights = {name: one.requires_grad_() for name, one in last_convolutions(network, SESSION_LAYERS).items()}
        optimiser = torch.optim.SGD(
            weights.values(), self.session_lr, _SESSION_MOMENTUM, weight_decay=_SESSION_WEIGHT_DECAY
        )
        gradient_per_step = self.bound / STEPS_PER_BOUND / self.session_lr
        for _ in range(self.session_steps):
            features = network(self.shots)
            prototypes = append(base_prototypes, _class_means(features, self.shot_labels, novel_classes))
            optimiser.zero_grad()
            distance_loss(features, self.shot_labels, prototypes).backward()
            with torch.no_grad():
                for gradient in (weight.grad for weight in weights.values() if weight.grad is not None):
                    gradient.div_(gradient_per_step).round_().mul_(gradient_per_step)
                optimiser.step()
                for name, weight in weights.items():
                    weight.clamp_(base_weights[name] - self.bound / 2, base_weights[name] + self.bound / 2)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        if not self.tuned_weights:
            return cosines(queries.features, self.prototypes)
        assert queries.images
        network = queries.images.network()
        network.load_state_dict(self.tuned_weights, strict=False)
        return cosines(torch.cat([network(batch) for batch in queries.images.batches()]), self.prototypes)
