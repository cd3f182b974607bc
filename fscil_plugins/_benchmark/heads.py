"""What a run takes from each classifier. Another run on the same features can take it again, and fit nothing."""

from collections.abc import Callable, Iterator, Sequence

import attrs
from torch import Tensor

from .._engine.engine import Engine
from .._engine.features import Features
from .._plugins.kinds import Classifier
from .._plugins.member import Member
from .cost import state_bytes, timed


@attrs.define
class HeadRecord:
    """One classifier's part in a run.

    Attributes:
        seconds: its time by stage.
        logits: for each session, those of each chunk of queries, on the CPU. They are only kept for another run.
        weight_norms: for each session, the norms of its class weights, if it has any.
        state_bytes: the size of its last state, if it can save that.
        stored_images: the number of training images that it keeps.
        caveats: what it has to say about its figures.
    """

    seconds: dict[str, float]
    logits: list[list[Tensor]] = attrs.field(factory=list)
    weight_norms: list[Tensor | None] = attrs.field(factory=list)
    state_bytes: int | None = None
    stored_images: int = 0
    caveats: Sequence[str] = ()


class LiveHead:
    """A classifier that an engine fits in this run, and whose record grows meanwhile."""

    def __init__(self, engine: Engine, classifier: Member[Classifier], *, keep_logits: bool) -> None:
        self.record = HeadRecord(timed(classifier, engine.hardware.device))
        self._engine = engine
        self._classifier = classifier
        self._keep_logits = keep_logits

    def test(
        self, rows: Sequence[int], features_of: Callable[[Sequence[int]], Features], size: int
    ) -> Iterator[Tensor]:
        """Yield the logits of one session's queries, in chunks of this size."""
        weights = self._classifier.call("class_weights")
        self.record.weight_norms.append(None if weights is None else weights.detach().norm(dim=1))
        self.record.logits.append([])
        at_once = len(rows) if self._classifier.plugin.transductive else size
        for start in range(0, len(rows), at_once):
            logits = self._engine.logits_of(self._classifier, features_of(rows[start : start + at_once]))
            for chunk in logits.split(size):
                if self._keep_logits:
                    self.record.logits[-1].append(chunk.to("cpu", copy=True))
                yield chunk

    def finish(self) -> None:
        self.record.state_bytes = state_bytes(self._classifier)
        self.record.stored_images = self._classifier.plugin.stored_images
        self.record.caveats = list(self._classifier.plugin.caveats)
