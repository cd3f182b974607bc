"""Reads an order of classes, as people type one and as other code bases publish theirs."""

import collections
import itertools
import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import yaml

import fscil_registry as registry

from .._common.conversion import convert
from .._common.errors import FscilError, listing
from .._common.files import read_text
from .names import normal_name
from .split_names import words_of

_MAX_BYTES = 2**20
_LONGEST_ENTRY_SHOWN = 80

# Whatever its ending, a file is YAML if it has several keys, or lists within a list.
_KEY = re.compile(r"""[\w'"]:(?:\s|$)""")
_LIST_IN_A_LIST = re.compile(r"^- \[", re.MULTILINE)

# The key of a document's order has only these words. One with the first goes before any other.
_WORDS_OF_KEYS = ("order", "class", "classes", "label", "labels", "name", "names", "list", "ids")

_RANGE = re.compile(r"(\d{1,6})-(\d{1,6})")
_COMMENT = re.compile(r"(^|\s)#.*")
_NUMPY_INTEGER = re.compile(r"np\.u?int\d+\((\d+)\)")  # NumPy 2 prints the items of a list like this.
# What stands before the first bracket must lead up to it, so that a bracket in a class's name starts no list.
_LIST_IN_CODE = re.compile(r"(?:[^\[]*[=(:]\s*)?\[(.*)\]", re.DOTALL)
_ENTRY = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|[^,;\[\]\s][^,;\[\]\t]*""")


def read_class_order(path: Path, classes: Sequence[str], ids: Sequence[str] = ()) -> list[int]:
    """Return the indices into `classes` that a file lists. Entries are names or ids if all are, and else numbers."""
    if not path.is_file():
        raise FscilError(f"The class order must be fixed, random, novel or a file, and there is no file {path}.")
    if path.stat().st_size > _MAX_BYTES:
        raise FscilError(f"{path} is past the limit of 1 MiB for a list of classes.")
    label_of = _labels_by_name(classes, ids)
    text = read_text(path)
    try:
        return _distinct_labels(_entries_of(text, path.suffix.lower(), label_of), label_of)
    except FscilError as error:
        raise FscilError(f"{path}: {error}") from error


def listed_classes(typed: Sequence[str], classes: Sequence[str], ids: Sequence[str] = ()) -> list[int]:
    """Return the indices into `classes` of some entries, which are as a file's, or ranges such as 80-99."""
    label_of = _labels_by_name(classes, ids)
    entries = []
    for entry in map(_comparable, typed):
        match = None if entry in label_of else _RANGE.fullmatch(entry)
        numbers = range(int(match[1]), int(match[2]) + 1) if match else ()
        entries += [str(number) for number in numbers] or [entry]
    return _distinct_labels(entries, label_of)


def _labels_by_name(classes: Sequence[str], ids: Sequence[str]) -> dict[str, int]:
    return {_comparable(name): label for names in (ids, classes) for label, name in enumerate(names)}


def _distinct_labels(entries: list[str], label_of: dict[str, int]) -> list[int]:
    if not entries:
        raise FscilError("It lists no class.")
    labels = _labels_of(entries, label_of)
    counts = collections.Counter(labels)
    if repeated := dict.fromkeys(entry for entry, label in zip(entries, labels, strict=True) if counts[label] > 1):
        raise FscilError(f"It has these classes more than once: {listing(repeated)}.")
    return labels


def _comparable(name: str) -> str:
    """Names that are copied from a page often have no-break spaces."""
    return normal_name(name).replace("\xa0", " ").strip()


def _entries_of(text: str, suffix: str, names: Collection[str]) -> list[str]:
    """Split a text into entries. A line that is a class's name is one entry, whatever characters it has."""
    lines = [_comparable(line) for line in text.splitlines() if line.strip() not in ("", "---")]
    if not any(line in names and not line.isdecimal() for line in lines):
        code = "\n".join(line for line in lines if not line.startswith("#"))
        if suffix in (".json", ".yaml", ".yml") or len(_KEY.findall(code)) > 1 or _LIST_IN_A_LIST.search(code):
            found = _order_in(_parsed(text, suffix))
            if isinstance(found, list):
                return _entries_in_list(found)
            lines = [found]
        elif match := _LIST_IN_CODE.match(code):  # This drops what stands around it, such as `order = np.array(`.
            lines = match[1].splitlines()
        else:
            lines = re.sub(r"\A[\w-]+:\s", "", code).splitlines()
    return [entry for line in lines for entry in ([line] if line in names else _entries_in_line(line, names))]


def _parsed(text: str, suffix: str) -> Any:
    """YAML's base loader leaves all values as text, so that the class `no` doesn't become False."""
    try:
        return json.loads(text) if suffix == ".json" else yaml.load(text, yaml.BaseLoader)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())[: 3 * _LONGEST_ENTRY_SHOWN]
        raise FscilError(f"It can't be read as {'JSON' if suffix == '.json' else 'YAML'}: {cause}") from error


def _entries_in_list(items: list[Any]) -> list[str]:
    """Lists within the list are sessions, unless they are whole orders."""
    distinct_items = {id(item): item for item in items if isinstance(item, list)}.values()  # YAML can repeat a list.
    if any(isinstance(entry, list | dict) for item in distinct_items for entry in item):
        raise FscilError("Its list is nested more deeply than one of sessions.")
    lists = [[str(entry) for entry in item] for item in distinct_items]
    count = sum(isinstance(item, list) for item in items)
    if count > len(lists) or (len(lists) > 1 and all(set(one) == set(lists[0]) for one in lists)):
        raise FscilError(f"It has {count} orders of the classes. Give each a file of its own.")
    if any(isinstance(item, dict) for item in items):
        raise FscilError("Its list has other things than names and numbers.")
    entries = itertools.chain.from_iterable(item if isinstance(item, list) else [item] for item in items)
    return [_comparable(str(entry)) for entry in entries]


def _order_in(document: Any) -> list[Any] | str:
    """Return the list that a document's keys call the order, or its text. It may lie in a section."""
    if (
        isinstance(document, dict)
        and len(document) == 1
        and not isinstance(only := next(iter(document.values())), dict)
    ):
        document = only  # A lone key may have any name.
    if not isinstance(document, dict):
        return document if isinstance(document, list) else str(document or "")
    mappings = {id(one): one for one in (document, *document.values()) if isinstance(one, dict)}.values()
    lists = [(str(key), value) for mapping in mappings for key, value in mapping.items() if isinstance(value, list)]
    of_classes = [(key, value) for key, value in lists if words_of(key) and words_of(key) <= set(_WORDS_OF_KEYS)]
    found = [(key, value) for key, value in of_classes if "order" in words_of(key)] or of_classes
    if len(found) != 1:
        keys = listing(f"'{key[:_LONGEST_ENTRY_SHOWN]}'" for key, _ in found or lists)
        raise FscilError(f"It needs one list under a key such as 'order', and has lists under {keys or 'no key'}.")
    return found[0][1]


def _entries_in_line(line: str, names: Collection[str]) -> list[str]:
    line = _NUMPY_INTEGER.sub(r"\1", line).strip().removeprefix("- ")
    if line in names:
        return [line]
    entries = []
    for match in _ENTRY.finditer(line):
        entry = match[0].strip()
        if entry[0] == entry[-1] and entry[0] in "'\"":
            entries.append(_unquoted(entry))
            continue
        before_comment = _COMMENT.sub("", entry).strip()
        words = before_comment.split()
        is_several = before_comment not in names and all(word in names or _number(word) is not None for word in words)
        entries += words if is_several else [before_comment]
        if before_comment != entry:
            break
    return entries


def _unquoted(entry: str) -> str:
    if entry.startswith("'"):
        return entry[1:-1]
    try:
        return _comparable(json.loads(entry))
    except ValueError:
        raise FscilError(f"{entry[:_LONGEST_ENTRY_SHOWN]} is not properly quoted.") from None


def _number(entry: str) -> int | None:
    try:
        return int(convert(entry, int))
    except (ValueError, OverflowError):
        return None


def _labels_of(entries: list[str], label_of: dict[str, int]) -> list[int]:
    unknown = [entry for entry in entries if entry not in label_of]
    if not unknown:
        return [label_of[entry] for entry in entries]
    numbers = [number for number in map(_number, entries) if number is not None]
    if len(numbers) == len(entries):
        return _labels_of_numbers(numbers, max(label_of.values()) + 1)
    words = [entry for entry in unknown if _number(entry) is None]
    if not words:
        raise FscilError(f"It has both names and numbers, such as {unknown[0]}. Keep to one of the two.")
    shown = words[0][:_LONGEST_ENTRY_SHOWN]
    raise FscilError(f"The data has no class '{shown}'. {registry.suggest(shown, label_of)}")


def _labels_of_numbers(numbers: list[int], classes: int) -> list[int]:
    """Numbers count from 0, as labels do in code. Only a list of all the classes can show that it counts from 1."""
    if set(numbers) == set(range(1, classes + 1)):
        return [number - 1 for number in numbers]
    if outside := [number for number in numbers if not 0 <= number < classes]:
        raise FscilError(f"The data's classes have the numbers 0 to {classes - 1}, and not {listing(outside)}.")
    if sorted(numbers) == list(range(1, len(numbers) + 1)):
        raise FscilError(
            f"It has the numbers 1 to {len(numbers)} of {classes} classes, so it may count from 0 or from 1. "
            "List the classes by name."
        )
    return numbers
