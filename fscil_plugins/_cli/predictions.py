"""Prints predictions as they are made."""

import json
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .._common.terminal import csv_text, printable

if TYPE_CHECKING:
    from .._model.predictions import Prediction

_UNKNOWN = "unknown"
_WIDEST_LABEL_COLUMN = 30


def write_json(predictions: Iterator["Prediction"]) -> None:
    """Print a JSON list. It is closed after an error too, so that the predictions before the error can be read."""
    first = next(predictions, None)
    if first is None:
        print("[]")
        return
    try:
        print("[", json.dumps(first.as_json()), sep="\n", end="", flush=True)
        for prediction in predictions:
            print(",", json.dumps(prediction.as_json()), sep="\n", end="", flush=True)
    finally:
        print("\n]")


def write_csv(predictions: Iterator["Prediction"], top: int) -> None:
    header = ["path", "label"]
    for rank in range(1, top + 1):
        header += [f"class_{rank}", f"probability_{rank}"]
    sys.stdout.write(csv_text([[*header, "unfamiliar"]]))
    for prediction in predictions:
        row: list[object] = [printable(prediction.path), prediction.label]
        for label, probability in prediction.top:
            row += [label, round(probability, 6)]
        sys.stdout.write(csv_text([[*row, json.dumps(prediction.unfamiliar)]]))


def write_table(predictions: Iterator["Prediction"], classes: Sequence[str]) -> None:
    longest_label = max(len(name) for name in [*classes, _UNKNOWN])
    width = min(longest_label, _WIDEST_LABEL_COLUMN)
    print(f"{'label':{width}}  probability  path")
    for prediction in predictions:
        print(printable(_table_row(prediction, width)), flush=True)


def _table_row(prediction: "Prediction", label_width: int) -> str:
    if prediction.unfamiliar:
        label = _UNKNOWN
        probability = ""
        others = prediction.top
    else:
        label = prediction.top[0][0]
        probability = f"{prediction.top[0][1]:.1%}"
        others = prediction.top[1:]
    row = f"{label:{label_width}}  {probability:>11}  {prediction.path}"
    if others:
        row += "  (" + ", ".join(f"{name} {value:.1%}" for name, value in others) + ")"
    return row
