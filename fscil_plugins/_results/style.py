"""How a report is to look."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

import fscil_registry as registry

from .._common.errors import FscilError

_SPREADS = ("interval", "std")


def _checked_spread(spread: object) -> str:
    if spread not in _SPREADS:
        raise FscilError(f'spread is "interval" or "std", and not {spread!r}.')
    return str(spread)


def _checked_metrics(metrics: object) -> tuple[str, ...]:
    names = metrics.split(",") if isinstance(metrics, str) else metrics
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise FscilError(f'metrics is a list of names, such as ["last", "average"], and not {metrics!r}.')
    return tuple(dict.fromkeys(name.strip() for name in names if name.strip()))


@attrs.frozen(kw_only=True)
class Style:
    """The table `[report]` of a grid file.

    Attributes:
        baseline: the method that the others are compared with, or None for each section's first.
        names: display names, which are text.
        latex: names for LaTeX, which are taken as they are.
        metrics: the columns of the main table. If there are none, each table and figure has its usual ones.
        spread: what follows a mean.
    """

    baseline: str | None = None
    names: Mapping[str, str] = attrs.field(factory=dict)
    latex: Mapping[str, str] = attrs.field(factory=dict)
    metrics: tuple[str, ...] = attrs.field(default=(), converter=_checked_metrics)
    spread: str = attrs.field(default="interval", converter=_checked_spread)

    @classmethod
    def of_manifests(cls, manifests: Sequence[Mapping[str, Any]]) -> "Style":
        """Several grids share their names. Of their other choices, the first that is made holds."""

        def first(key: str) -> Any:
            usual = getattr(cls(), key)
            return next((one[key] for one in manifests if one[key] and one[key] != usual), usual)

        def joined(key: str) -> dict[str, str]:
            return {label: name for manifest in reversed(manifests) for label, name in manifest[key].items()}

        choices = {key: first(key) for key in ("baseline", "metrics", "spread")}
        return cls(names=joined("names"), latex=joined("latex"), **choices)

    def with_metrics_among(self, known: Sequence[str]) -> "Style":
        """Return the style with each metric as the results spell it, and refuse one that they lack."""
        spelling = {name.lower(): name for name in known}
        if unknown := [name for name in self.metrics if name.lower() not in spelling]:
            raise FscilError(f"The results have no metric '{unknown[0]}'. {registry.suggest(unknown[0], known)}")
        return attrs.evolve(self, metrics=[spelling[name.lower()] for name in self.metrics])
