"""What a cell knows of the tuning that chose its options."""

from typing import Any

import attrs


@attrs.frozen(kw_only=True)
class Tuned:
    """How a grid's `[tune]` chose some of a cell's options. The values are JSON, and the keys are `ALIAS.OPTION`.

    Attributes:
        by: the figure that it chose by.
        options: each option's list.
        held_out: the digest of the held-out classes' images, if it chose on such.
        chosen: the winning values. It is empty while the trials haven't run.
        trials: for each combination, its `options` and its `score` on validation, which is None if it failed.
        at_edge: the options whose winner lies at the edge of its list.
        notes: what the result should say about the choice.
    """

    by: str
    options: dict[str, list[Any]]
    held_out: str | None = None
    chosen: dict[str, Any] = attrs.field(factory=dict)
    trials: list[dict[str, Any]] = attrs.field(factory=list)
    at_edge: list[str] = attrs.field(factory=list)
    notes: list[str] = attrs.field(factory=list)

    def for_run(self) -> dict[str, Any]:
        """Return what a run of the result holds of it."""
        return {"tuned": self.chosen, "tuned_at_edge": self.at_edge, "trials": self.trials}
