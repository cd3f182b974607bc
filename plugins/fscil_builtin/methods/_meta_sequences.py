"""The sequences of pseudo-sessions on which MetaFSCIL is meta-trained."""

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.func import functional_call

from fscil_plugins import NormalisedImages, Training
from fscil_plugins.training import Batch, ClassSampler

from .._maths import append, unit
from .._random import integers, permutation
from ._adaptation import Adaptation, Adapted
from ._modulation import divide_parameters

_PSEUDO_BASE_SHARE = 0.6
_QUARTER_TURNS = 4


@attrs.frozen(kw_only=True)
class Episodes:
    """The options of `metafscil` that shape a pseudo-session."""

    ways: int
    shots: int
    queries: int
    rotate: bool
    novel_weight: float


class Sequences:
    """Gives the batches and the loss of meta-training. A sequence is one epoch, and each pseudo-session one step.

    As in real sessions, each adaptation starts from the one before. Its result is kept as a change of the trained
    parameters, so that the gradient at the adapted ones reaches these. That makes the step one of the first order.

    A label here is a class's place in the sequence's order.
    """

    def __init__(self, training: Training, head: Tensor, adaptation: Adaptation, episodes: Episodes) -> None:
        self._training = training
        self._head = head
        self._adaptation = adaptation
        self._episodes = episodes
        self._sampler = ClassSampler(training.labels)
        self._parameters, _ = divide_parameters(training.network)
        self._base = round(_PSEUDO_BASE_SHARE * training.classes)

    def begin(self) -> list[Tensor]:
        """Shuffle the classes, and return each pseudo-session's rows: its shots, and then its queries."""
        episodes, classes, generator = self._episodes, self._training.classes, self._training.generator
        self._order = permutation(generator, classes)
        self._turns = 1 + integers(generator, _QUARTER_TURNS - 1, classes)
        self._turns[: self._base if episodes.rotate else classes] = 0
        self._changes = {name: torch.zeros_like(one) for name, one in self._parameters.items()}
        self._change_of_head = torch.zeros_like(self._head[: self._base])
        self._novel_weights = self._head[:0].detach()

        batches = []
        for known in range(self._base, classes, episodes.ways):
            seen = self._order[: known + episodes.ways]
            rows = self._sampler.distinct_rows(seen, episodes.shots + episodes.queries, generator)
            shots, queries = rows[known:, : episodes.shots], rows[:, episodes.shots :]
            batches.append(torch.cat([shots.flatten(), queries.flatten()]))
        return batches

    def loss(self, batch: Batch) -> Tensor:
        """Adapt to the batch's shots, and return the loss of its queries, which are of all classes so far."""
        network, start = self._training.network, self._current()
        classes = min(len(start.weights) + self._episodes.ways, self._training.classes)
        shots = (classes - len(start.weights)) * self._episodes.shots
        labels = self._order.argsort()[batch.labels]
        images = self._view(batch, labels)

        def draw() -> tuple[NormalisedImages, Tensor]:
            return self._view(batch, labels)[:shots], labels[:shots]

        with torch.no_grad():
            features = functional_call(network, start.parameters, images[:shots])
        self._go_on_from(start, self._adaptation.adapt(network, start, features, labels[:shots], classes, draw))

        end = self._current()
        logits = self._adaptation.logits(functional_call(network, end.parameters, images[shots:]), end.weights)
        batch.record_accuracy(logits, labels[shots:])
        is_base = torch.arange(classes, device=logits.device) < self._base
        return F.cross_entropy(logits.float(), labels[shots:], torch.where(is_base, 1.0, self._episodes.novel_weight))

    def _view(self, batch: Batch, labels: Tensor) -> NormalisedImages:
        images = batch.view()
        rotations = torch.stack([images.rot90(turns, (2, 3)) for turns in range(_QUARTER_TURNS)])
        rotated = rotations[self._turns[labels], torch.arange(len(images), device=images.device)]
        return rotated.contiguous(memory_format=torch.channels_last)

    def _current(self) -> Adapted:
        parameters = {name: one + self._changes[name] for name, one in self._parameters.items()}
        base_weights = unit(self._head[self._order[: self._base]]) + self._change_of_head
        return Adapted(parameters, append(base_weights, self._novel_weights))

    @torch.no_grad()
    def _go_on_from(self, start: Adapted, adapted: Adapted) -> None:
        self._changes = {name: adapted.parameters[name] - one for name, one in self._parameters.items()}
        self._change_of_head += adapted.weights[: self._base] - start.weights[: self._base]
        self._novel_weights = adapted.weights[self._base :]
