import copy
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import Canvases, Images, Method, Queries, Session, hookimpl, learned, option

from .._maths import append, cosines, unit
from .._random import linear_weights, permutation
from . import _augment
from ._resnet import split_at
from .cosine import Cosine

_HIDDEN = 64
_TEMPERATURE = 16
_REPLAYED = 50
_DISTILLED_SHOTS = 5


def _new_mlp(inputs: int, outputs: int, generator: torch.Generator) -> dict[str, Tensor]:
    hidden, output = linear_weights(generator, _HIDDEN, inputs), linear_weights(generator, outputs, _HIDDEN)
    layers = {
        "hidden": hidden,
        "hidden_bias": hidden.new_zeros(_HIDDEN),
        "output": output,
        "bias": output.new_zeros(outputs),
    }
    return {name: layer.requires_grad_() for name, layer in layers.items()}


def _mlp(layers: dict[str, Tensor], inputs: Tensor) -> Tensor:
    return F.linear(F.linear(inputs, layers["hidden"], layers["hidden_bias"]).relu(), layers["output"], layers["bias"])


def gated(gate: dict[str, Tensor], frozen: Tensor, adapted: Tensor) -> tuple[Tensor, Tensor]:
    """The prediction from the two branches' logits, and the gate's own two logits. No gradient reaches the branches."""
    frozen, adapted = frozen.detach(), adapted.detach()
    choice = _mlp(gate, torch.cat([frozen.softmax(1), adapted.softmax(1)], 1))
    shares = choice.softmax(1)
    return shares[:, :1] * frozen + shares[:, 1:] * adapted, choice


def session_loss(
    logits: tuple[Tensor, Tensor, Tensor], labels: Tensor, rho: Tensor, gate: dict[str, Tensor], base: int, shots: int
) -> Tensor:
    """From the logits of the base branch, the previous model and the student. The first `shots` rows are new images,
    and the others exemplars. `rho` is each image's trust in the base branch as its teacher."""
    frozen, previous, student = logits
    novel = labels >= base
    taught = slice(max(0, shots - _DISTILLED_SHOTS), None)
    teacher = rho[:, None] * frozen + (1 - rho[:, None]) * previous
    student_logs, teacher_logs = ((values[taught] / _TEMPERATURE).log_softmax(1) for values in (student, teacher))
    prediction, choice = gated(gate, frozen, student)
    return (
        F.cross_entropy(student[:shots], labels[:shots])
        + 5 * F.cross_entropy(student[shots:], labels[shots:])
        + 100 * _TEMPERATURE**2 * F.kl_div(student_logs, teacher_logs, reduction="batchmean", log_target=True)
        + ((1 - rho) * novel).sum() / novel.sum()
        + 5 * F.cross_entropy(prediction, labels)
        + 50 * F.cross_entropy(choice, novel.long())
    )


class BiDist(Cosine, Method):
    """A frozen base branch, and a novel branch distilled from two teachers, mixed by a gate. Stores an image a class.

    Departures from the released code, which covers miniImageNet alone: the last epoch is kept, not the best on test
    data; base classes have prototypes for weights, as novel ones do; and later sessions augment by crops and flips.
    """

    paper = "Zhao et al., 2023 (BiDist)"
    quick_options: ClassVar = {"epochs": 1, "session_steps": 2}

    epochs: int = 200
    batch_size: int = 256
    milestones: tuple[float, ...] = (0.6, 0.8)
    auto_augment: bool = True
    scale: float = 10.0
    learn_scale: bool = True
    session_steps: int = option(100, "Steps in each later session.", least=1, recipe=False)
    session_lr: float = option(1e-3, "The novel branch's learning rate.", above=0, recipe=False)
    mlp_lr: float = option(0.01, "The learning rate of the gate and of the teachers' weighting.", above=0, recipe=False)

    frozen_weights: Tensor = learned()
    weights: Tensor = learned()
    last_stage: dict[str, Tensor] = learned()
    gate: dict[str, Tensor] = learned()
    exemplars: Tensor = learned()
    aspects: Tensor = learned()

    @property
    def needs(self) -> tuple[str, ...]:
        return ("images",)

    @property
    def stored_images(self) -> int:
        return 0 if self.exemplars is None else len(self.exemplars)

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        split_at(network, -1)

    def _branches(self, images: Images) -> tuple[nn.Module, nn.Module, nn.Module]:
        """The shared layers, then the base branch's last stage and the novel branch's."""
        front, frozen = split_at(images.network().requires_grad_(False), -1)
        adapted = copy.deepcopy(frozen)
        if self.last_stage:
            adapted.load_state_dict(self.last_stage)
        return front, frozen, adapted

    def _logits(self, features: Tensor, weights: Tensor) -> Tensor:
        return self.final_scale * cosines(features, weights)

    def _memorise(self, session: Session, canvases: Canvases, features: Tensor) -> None:
        """Keep each new class's image that is nearest to its weight."""
        own = F.one_hot(session.labels, session.classes)[:, session.known :].bool()
        kept = canvases.take(cosines(features, self.weights[session.known :]).masked_fill(~own, -2).argmax(0))
        self.exemplars, self.aspects = append(self.exemplars, kept.pixels), append(self.aspects, kept.aspects)

    def _replayed(self, session: Session) -> Tensor:
        """Labels, which are also places among the exemplars."""
        base, generator = len(self.head), session.generator
        if session.known == base:
            return permutation(generator, base)[:_REPLAYED]
        novel = base + permutation(generator, session.known - base)[: _REPLAYED // 2]
        return torch.cat([permutation(generator, base)[: _REPLAYED // 2], novel])

    @hookimpl
    def after_base(self, session: Session) -> None:
        assert session.images
        self.weights = self.frozen_weights = session.class_means(unit(session.features))
        self._memorise(session, session.images.canvases(), session.features)

    @hookimpl
    def on_session(self, session: Session) -> None:
        images, generator, base = session.images, session.generator, len(self.head)
        assert images
        front, frozen, previous = self._branches(images)
        maps = torch.cat([front(batch) for batch in images.batches()])
        self.frozen_weights = append(self.frozen_weights, session.class_means(unit(session.features)))
        previous_weights = append(self.weights, session.class_means(unit(previous(maps))))
        student, weights = copy.deepcopy(previous).requires_grad_(), previous_weights.clone().requires_grad_()
        trust, gate = _new_mlp(base, 1, generator), _new_mlp(2 * session.classes, 2, generator)
        groups: list[dict[str, Any]] = [
            {"params": [weights, *student.parameters()]},
            {"params": [*trust.values(), *gate.values()], "lr": self.mlp_lr},
        ]
        optimiser = torch.optim.SGD(groups, self.session_lr, momentum=0.9, nesterov=True, weight_decay=5e-4)
        shots = images.canvases().take(torch.arange(len(images), device=session.device))
        likeness = cosines(self.frozen_weights, self.frozen_weights[:base])
        for _ in range(self.session_steps):
            order, old = permutation(generator, len(images)), self._replayed(session)
            labels = torch.cat([session.labels[order], old])
            batch = Canvases(
                torch.cat([shots.pixels[order], self.exemplars[old]]),
                torch.cat([shots.aspects[order], self.aspects[old]]),
            )
            shared = front(images.normalise(_augment.standard_view(batch, images.preprocessing.size, generator)))
            logits = (
                self._logits(frozen(shared), self.frozen_weights),
                self._logits(previous(shared), previous_weights),
                self._logits(student(shared), weights),
            )
            rho = torch.where(
                (labels < base) | (session.known == base), 1.0, _mlp(trust, likeness[labels])[:, 0].sigmoid()
            )
            optimiser.zero_grad()
            session_loss(logits, labels, rho, gate, base, len(images)).backward()
            optimiser.step()
        self.weights, self.last_stage = weights.detach(), student.requires_grad_(False).state_dict()
        self.gate = {name: layer.detach() for name, layer in gate.items()}
        self._memorise(session, shots, student(maps))

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        frozen = self._logits(queries.features, self.frozen_weights)
        if not self.gate:
            return frozen
        assert queries.images
        front, _, adapted = self._branches(queries.images)
        features = torch.cat([adapted(front(batch)) for batch in queries.images.batches()])
        return gated(self.gate, frozen, self._logits(features, self.weights))[0]
