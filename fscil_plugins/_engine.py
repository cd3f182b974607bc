"""Runs sessions, for benchmarks and saved models alike. It never sees a test label."""

import os
from collections.abc import Mapping, Sequence

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor

from ._composition import Composition
from ._encoding.encoder import Encoder
from ._encoding.extractor import Extractor
from ._encoding.setup import Setup
from ._errors import FscilError
from ._hardware import Hardware
from ._images.batches import Images
from ._images.picture import Picture
from ._member import Member
from ._plugin import Classifier
from ._records import Queries, Session
from ._tensors import prefixed, under
from ._values import convert

Inputs = Sequence[Picture] | Tensor

_MEMORY_LIMIT_GB = 4.0


@attrs.frozen(eq=False)
class Encoded:
    """Items as each backbone's raw features, with their pictures unless they came as features."""

    parts: Sequence[Tensor]
    pictures: Sequence[Picture] = ()

    def __len__(self) -> int:
        return len(self.parts[0])

    def select(self, rows: Sequence[int]) -> "Encoded":
        """A copy, so that nothing leads from some items to the others."""
        index = torch.tensor(rows, dtype=torch.long, device=self.parts[0].device)
        pictures = [self.pictures[row] for row in rows] if self.pictures else ()
        return Encoded([part[index] for part in self.parts], pictures)


class Engine:
    def __init__(self, composition: Composition, setups: Sequence[Setup], hardware: Hardware, seed: int) -> None:
        self.composition = composition.fresh()
        self.hardware, self.seed = hardware, seed
        self.extractors = [
            Extractor(part, setup, hardware, seed) for part, setup in zip(self.composition.parts, setups, strict=True)
        ]
        self.encoders = [Encoder(extractor) for extractor in self.extractors]
        self.classifiers = [(member, self.composition.part_of(member)) for member in self.composition.classifiers]
        self.classes = 0
        self.sessions = 0

    def unlearned(self, hardware: Hardware | None = None) -> "Engine":
        """A new engine of the same composition, before its base session."""
        setups = [extractor.setup for extractor in self.extractors]
        return Engine(self.composition, setups, hardware or self.hardware, self.seed)

    def train(self, inputs: Inputs, labels: Sequence[int]) -> None:
        """Train the backbones that have trainers on the base session, or take them from the cache."""
        for extractor in self.extractors:
            assert not isinstance(inputs, Tensor)
            extractor.train(inputs, labels)

    def encode(self, inputs: Inputs, *, cache: bool = True) -> Encoded:
        if isinstance(inputs, Tensor):
            return Encoded([inputs.to(self.hardware.device, torch.float32)])
        return Encoded([encoder.features(inputs, cache=cache) for encoder in self.encoders], inputs)

    def features(self, items: Encoded, part: int | None = None) -> Tensor:
        """A copy of one part's raw features, or of all parts joined."""
        if part is not None or len(items.parts) == 1:
            return items.parts[part or 0].clone()
        weights = [extractor.part.backbone.plugin.weight for extractor in self.extractors]
        return torch.cat([w * F.normalize(raw, dim=1) for w, raw in zip(weights, items.parts, strict=True)], 1)

    def _images(self, member: Member[Classifier], items: Encoded, part: int | None) -> Images | None:
        return self.extractors[part or 0].images(items.pictures) if "images" in member.plugin.needs else None

    def learn(self, items: Encoded, labels: Sequence[int]) -> None:
        """Run the next session. Its labels continue from the classes known so far."""
        classes, device = max(labels) + 1, self.hardware.device
        widths = tuple(part.shape[1] for part in items.parts)
        check_memory(self.composition, classes, sum(widths))
        for member, part in self.classifiers:
            alone = part is not None or len(self.extractors) == 1
            exports = self.extractors[part or 0].exports if alone else {}
            with self.hardware.seeded(self.seed, member.alias, self.sessions) as generator, torch.enable_grad():
                session = Session(
                    features=self.features(items, part),
                    labels=torch.tensor(labels, device=device),
                    known=self.classes,
                    classes=classes,
                    parts=widths if part is None else (widths[part],),
                    exports={name: tensor.to(device, copy=True) for name, tensor in exports.items()},
                    images=self._images(member, items, part),
                    device=device,
                    generator=generator,
                )
                member.call("on_session" if self.sessions else "after_base", session=session)
        self.classes = classes
        self.sessions += 1

    def logits_of(self, member: Member[Classifier], part: int | None, items: Encoded) -> Tensor:
        features, images = self.features(items, part), self._images(member, items, part)
        queries = Queries(features=features, images=images, device=self.hardware.device)
        return member.scores("predict", (features.shape[0], self.classes), queries=queries)

    def logits(self, items: Encoded) -> list[Tensor]:
        """Each classifier's logits, in the composition's order."""
        return [self.logits_of(member, part, items) for member, part in self.classifiers]

    def save_state(self) -> dict[str, Tensor]:
        state = self.save_classifiers()
        for index, extractor in enumerate(self.extractors):
            state |= prefixed(f"backbone{index}", extractor.trained)
        return state

    def save_classifiers(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for index, (member, _) in enumerate(self.classifiers):
            state |= prefixed(f"classifier{index}", member.call("save_state"))
        return state

    def load_state(self, state: Mapping[str, Tensor], classes: int, sessions: int) -> None:
        for index, extractor in enumerate(self.extractors):
            extractor.adopt(under(f"backbone{index}", state))
        self.load_classifiers(state, classes, sessions)

    def load_classifiers(self, state: Mapping[str, Tensor], classes: int, sessions: int) -> None:
        for index, (member, _) in enumerate(self.classifiers):
            tensors = under(f"classifier{index}", state)
            member.call("load_state", state={name: value.to(self.hardware.device) for name, value in tensors.items()})
        self.classes, self.sessions = classes, sessions


def aggregate(composition: Composition, logits: Sequence[Tensor]) -> Tensor:
    """The scores `[N, C]` of a composition, from its classifiers' logits."""
    rows, classes = logits[0].shape
    pairs = zip(composition.classifiers, logits, strict=True)
    tempered = {member.alias: values / member.plugin.temperature for member, values in pairs}
    return composition.aggregator.scores("aggregate", (rows, classes), logits=tempered)


def check_memory(composition: Composition, classes: int, dimensions: int) -> None:
    try:
        limit = convert(os.environ.get("FSCIL_MEMORY_GB", _MEMORY_LIMIT_GB), float)
    except ValueError:
        raise FscilError("FSCIL_MEMORY_GB must be a number of gigabytes.") from None
    for member in composition.classifiers:
        if (needed := member.plugin.memory(classes, dimensions) / 1e9) > limit:
            raise FscilError(
                f"'{member.alias}' would need {needed:.1f} GB of memory for {classes} classes of {dimensions} "
                f"dimensions, and the limit is {limit:g} GB. Use another classifier, or raise FSCIL_MEMORY_GB."
            )
