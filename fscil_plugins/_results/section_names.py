"""What a report calls its sections: in full for a title, and briefly above a table's columns."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._common.references import name_in
from .sections import Section

# A section's title always has these settings, and the other data settings only where sections differ in them.
_ALWAYS_IN_TITLE = ("base", "ways", "shots", "sessions", "validate")
_NEVER_SHOWN = ("content", "dataset", "root", "photos")


def name_sections(sections: Sequence[Section]) -> None:
    """Give each section a name for its data, and a title and a heading that no other section has."""
    datasets = {dataset for section in sections for dataset in _datasets_of(section)}
    for section in sections:
        section.name = section.name or " + ".join(_short_name(dataset, datasets) for dataset in _datasets_of(section))
    for section in sections:
        section.title = _title(section, sections)
        section.heading = _heading(section, sections)
    headings = [section.heading for section in sections]
    for section in sections:
        if headings.count(section.heading) > 1:
            section.heading = section.title


def _datasets_of(section: Section) -> list[str]:
    return [dataset for dataset in (section.data["dataset"], section.data["novel_dataset"]) if dataset]


def _short_name(dataset: str, all_datasets: set[str]) -> str:
    """Return a data set's class or the last part of its path, unless another data set has the same."""
    name = Path(name_in(dataset)).name
    namesakes = [other for other in all_datasets if Path(name_in(other)).name == name]
    return name if len(namesakes) == 1 else dataset


def _shots_text(data: Mapping[str, Any]) -> str:
    return "all shots" if data["shots"] == "all" else f"{data['shots']}-shot"


def _differences(section: Section, others: Sequence[Section]) -> dict[str, Any]:
    return {
        setting: value
        for setting, value in section.data.items()
        if value is not None
        and setting not in _NEVER_SHOWN
        and any(other.data.get(setting, value) != value for other in others)
    }


def _title(section: Section, sections: Sequence[Section]) -> str:
    data = section.data
    name = f"Validation on {section.name}" if data["validate"] else section.name
    if data.get("validation_dataset"):
        name = f"Validation for {section.name} on {Path(name_in(data['validation_dataset'])).name}"
    title = f"{name}: {data['base']} base classes + {data['sessions']} sessions of {data['ways']}, {_shots_text(data)}"
    namesakes = [other for other in sections if other.name == section.name]
    for setting, value in _differences(section, namesakes).items():
        if setting not in _ALWAYS_IN_TITLE:
            title += f", {setting}={value}"
    alike = [other.data for other in namesakes if _settings_of(other) == _settings_of(section)]
    if any(other["content"] != data["content"] for other in alike):
        title += f", content {data['content']}"
    if sum(other["content"] == data["content"] for other in alike) > 1:
        title += f", split {next(iter(section.splits.values()))}"
    return title


def _settings_of(section: Section) -> dict[str, Any]:
    return {setting: value for setting, value in section.data.items() if setting not in _NEVER_SHOWN}


def _heading(section: Section, sections: Sequence[Section]) -> str:
    """With one data set, the settings that differ are enough."""
    data = section.data
    namesakes = [one for one in sections if (one.name, one.data["validate"]) == (section.name, data["validate"])]
    differences = _differences(section, namesakes)
    if differences.keys() & {"base", "ways"}:
        differences.pop("sessions", None)  # Their number follows.
    words = [_shots_text(data) if name == "shots" else f"{name}={value}" for name, value in differences.items()]
    if not words or any(other.name != section.name for other in sections):
        words.insert(0, " + ".join(name.removesuffix(".safetensors") for name in section.name.split(" + ")))
    return " ".join([*words, *(["(validation)"] if data["validate"] else [])])
