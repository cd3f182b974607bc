"""Parses JSON lines, a JSON list of records, a mapping from paths to labels, and Label Studio's export."""

import json
from typing import Any

from ..._common.errors import FscilError, listing
from ..image_files import is_image_name
from ..left_out import tell_of_left_out
from .label_column import LABEL_NAMES
from .sheet import NoLabelTableError, Sheet, check_size, plain

Record = dict[str, Any]


def parse_json_lines(text: str) -> Sheet:
    check_size(text.count("\n"))
    lines = [(number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()]
    return _sheet_of([(number, _parsed(line, number)) for number, line in lines], "line")


def parse_json(text: str) -> Sheet:
    document = _parsed(text, first_line=1)
    if isinstance(document, dict) and all(map(is_image_name, document)):
        document = [
            {"path": path, **(one if isinstance(one, dict) else {"label": one})} for path, one in document.items()
        ]
    if not isinstance(document, list):
        raise NoLabelTableError(
            "It is no list of records, and no mapping from image files to labels. "
            "pandas writes one with orient='records'."
        )
    check_size(len(document))
    records = list(enumerate(document, start=1))
    if document and all(_is_label_studio_task(record) for record in document):
        records = _annotations_of(records)
    return _sheet_of(records, "record")


def _parsed(text: str, first_line: int) -> Any:
    """Numbers stay text, as in CSV."""
    try:
        return json.loads(
            text, parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_without_repeats
        )
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        hint = " A file with a record on each line needs the ending .jsonl." if error.msg == "Extra data" else ""
        raise FscilError(f"Line {line} can't be read as JSON: {error.msg}.{hint}") from error
    except RecursionError:
        raise FscilError("It is nested too deeply for a label table.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs) and (repeated := [key for key, value in pairs if record[key] != value]):
        raise FscilError(f"It has {listing(repeated)} twice, with different values.")
    return record


def _sheet_of(records: list[tuple[int, Any]], unit: str) -> Sheet:
    if others := [number for number, record in records if not isinstance(record, dict)]:
        raise NoLabelTableError(f'These {unit}s aren\'t like {{"path": "a.jpg", "label": "rose"}}: {listing(others)}.')
    names = list(dict.fromkeys(name for _, record in records for name in record))
    check_size(len(records), len(names))
    rows = [[_cell_of(record.get(name)) for name in names] for _, record in records]
    return Sheet.of(names, rows, [number for number, _ in records], unit)


def _cell_of(value: object) -> str:
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value is None or value == []:
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _is_label_studio_task(record: object) -> bool:
    return isinstance(record, dict) and isinstance(record.get("data"), dict) and "annotations" in record


def _annotations_of(tasks: list[tuple[int, Record]]) -> list[tuple[int, Record]]:
    """Return a record for each annotation that wasn't cancelled: its task's data, and a field for each choice."""
    records, unlabelled = [], []
    for number, task in tasks:
        try:
            done = [_choices_of(one) for one in task["annotations"] or () if not one.get("was_cancelled")]
        except (AttributeError, KeyError, TypeError):
            raise FscilError(f"The annotations of record {number} aren't as Label Studio writes them.") from None
        data = {name: value for name, value in task["data"].items() if plain(name) not in LABEL_NAMES}  # An old label.
        records += [(number, data | choices) for choices in done if choices]
        if not any(done):
            unlabelled.append(number)
    if not records:
        raise FscilError("None of its annotations has a choice of a class.")
    if unlabelled:
        tell_of_left_out(f"These records have no choice of a class, and are left out: {listing(unlabelled)}")
    return records


def _choices_of(annotation: Record) -> Record:
    choices: dict[str, list[object]] = {}
    for result in annotation["result"]:
        if result.get("type") == "choices":
            choices.setdefault(result["from_name"], []).extend(result["value"]["choices"])
    return choices
