"""What a reader must know of a report's figures. It stands in the terminal and under the tables."""

from collections.abc import Sequence

from .._common.conversion import as_typed
from .._common.errors import listing
from .collect import Report
from .provenance import details_of_method
from .sections import Section, varying

_CELLS_NAMED = 5
_CAUSES_NAMED = 3
_LONGEST_CAUSE = 200
_DETAILS_NAMED = 3


def notes_on(report: Report, sections: Sequence[Section], *, only_limits: bool = False) -> list[str]:
    """Return the notes for a table of some sections. One that holds for only some of them names those.

    `only_limits` leaves out all that doesn't limit a comparison.
    """
    headings_by_note: dict[str, list[str]] = {}
    for section in sections:
        for note in _limits_of(section):
            headings_by_note.setdefault(note, []).append(section.heading)
    for section in () if only_limits else sections:
        for note in _other_notes_of(report, section):
            headings_by_note.setdefault(note, []).append(section.heading)
    notes = [
        note if len(headings) == len(sections) else f"{listing(headings)}: {note}"
        for note, headings in headings_by_note.items()
    ]
    unplaced = [] if only_limits else report.published.notes
    return [*notes_on_missing_cells(report), *_notes_on_changing_methods(report, sections), *notes, *unplaced]


def _notes_on_changing_methods(report: Report, sections: Sequence[Section]) -> list[str]:
    """A method has one name in all sections, but may have other options in each, as a preset has for each data set."""
    notes = []
    for label, first in report.methods.items():
        configs = {one.heading: one.methods[label].config for one in sections if label in one.methods}
        if len(configs) < 2:
            continue
        all_details = varying([{"plugins": one["plugins"], **details_of_method(one)} for one in configs.values()])
        if any(all_details):
            places = [
                f"{listing((f'{name}={as_typed(value)}' for name, value in details.items()), _DETAILS_NAMED)} for {at}"
                for at, details in zip(configs, all_details, strict=True)
            ]
            notes.append(f"{first.name} isn't the same throughout. It has {'; '.join(places)}.")
    return notes


def notes_on_missing_cells(report: Report) -> list[str]:
    cells_by_cause: dict[str | None, list[str]] = {}
    for label, cause in report.missing:
        cells_by_cause.setdefault(cause, []).append(label)
    not_run = cells_by_cause.pop(None, [])
    notes = [f"Missing, with no result yet: {_cells(not_run)}."] if not_run else []
    causes = list(cells_by_cause.items())
    for cause, cells in causes[:_CAUSES_NAMED]:
        notes.append(f"Missing, since it failed: {_cells(cells)}. {str(cause)[:_LONGEST_CAUSE]}")
    if others := [cell for _, cells in causes[_CAUSES_NAMED:] for cell in cells]:
        notes.append(f"Missing, since it failed otherwise: {_cells(others)}.")
    return notes


def _cells(labels: list[str]) -> str:
    return listing((f"'{label}'" for label in labels), _CELLS_NAMED)


def _limits_of(section: Section) -> list[str]:
    notes = []
    if section.data["validate"]:
        source = "held-out classes" if section.config["held_out"] else "base training images"
        notes.append(f"These are validation figures, from {source}. They are no test figures.")
    if len(section.splits) > 1:
        notes.append(_what_the_runs_vary(section))
    if not section.is_complete:
        counts = [
            f"{one.name} has {len(one.runs)}"
            for one in section.methods.values()
            if one.runs.keys() != section.splits.keys()
        ]
        notes.append(f"Of the {len(section.splits)} runs, {listing(counts)}. So the means aren't ranked.")
    return [*notes, *section.caveats]


def _what_the_runs_vary(section: Section) -> str:
    if len(set(section.splits.values())) == 1:
        return (
            "All seeds have the same shots and the same order of classes. So spreads and p-values show only the "
            "methods' own random numbers, and say nothing of other shots."
        )
    runs = [run for method in section.methods.values() for run in method.runs.values()]
    has_several_seeds = len({run["seed"] for run in runs}) > 1
    draws_shots = section.data["draw"] == "random" and not all(run["forced_shots"] for run in runs)
    varied = ["the shots"] if draws_shots and has_several_seeds else []
    if len({tuple(run["class_names"]) for run in runs}) > 1:
        varied.append("the order of classes")
    if not varied:
        return "The runs differ in which images are held out or used, but the shots aren't drawn anew."
    same_shots = "" if "the shots" in varied else " The shots aren't drawn anew."
    return f"The runs differ in {' and '.join(varied)}.{same_shots}"


def _other_notes_of(report: Report, section: Section) -> list[str]:
    notes = [note for note in section.notes if note not in section.caveats]
    if report.baseline_in(section) is None:
        notes.append(f"The baseline {report.style.baseline} has no result here, so nothing is compared with it.")
    return [*notes, *report.published.left_out[section]]
