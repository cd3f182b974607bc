"""Settles a backbone's weights and preprocessing, before any network is built."""

from typing import Any

import attrs

from .._data.table import Benchmark
from .._errors import FscilError
from .._files import file_digest
from .._images.preprocessing import Preprocessing
from .._member import Member
from .._plugin import Backbone, Weights


@attrs.frozen
class Setup:
    weights: Weights
    digest: str | None
    preprocessing: Preprocessing

    def describe(self) -> dict[str, Any]:
        how = attrs.asdict(self.preprocessing) | {
            key: list(getattr(self.preprocessing, key)) for key in ("mean", "std")
        }
        return {"weights": self.weights.source, "sha256": self.digest, "preprocessing": how}


def settle(member: Member[Backbone], benchmark: Benchmark | None = None) -> Setup:
    """Preprocessing comes from the options, then the benchmark, then the weights."""
    backbone = member.plugin
    with member.blamed("describe"):
        weights = backbone.describe()
    how = weights.preprocessing
    if benchmark and not (benchmark.small_images and weights.patch > 1):
        how = attrs.evolve(how, **benchmark.transform)
    if backbone.size:
        how = attrs.evolve(how, size=backbone.size, resize=round(backbone.size * how.resize / how.size))
    chosen = {name: getattr(backbone, name) for name in ("resize", "mean", "std")}
    how = attrs.evolve(how, **{name: value for name, value in chosen.items() if value is not None})
    if len(how.mean) != 3 or len(how.std) != 3:
        raise FscilError(f"{member.alias}: mean and std take three numbers each, for red, green and blue.")
    if how.resize < how.size:
        raise FscilError(f"{member.alias}: resize ({how.resize}) must be at least size ({how.size}).")
    if how.size % weights.patch:
        nearest = max(1, round(how.size / weights.patch)) * weights.patch
        raise FscilError(
            f"'{member.alias}' has a patch size of {weights.patch}, which doesn't divide the image size {how.size}. "
            f"Try --set {member.alias}.size={nearest}."
        )
    return Setup(weights, file_digest(weights.file) if weights.file else None, how)
