"""Prints predictions as they are made."""

import json
import sys
from collections.abc import Iterator

from .._model.prediction import Prediction
from .._terminal import csv_text, printable


def write_json(predictions: Iterator[Prediction]) -> None:
    """The list is closed after an error too, so that what was predicted can be read."""
    opening = "["
    try:
        for prediction in predictions:
            top = [{"label": label, "probability": share} for label, share in prediction.top]
            answer = {"path": prediction.path, "label": prediction.label, "top": top}
            print(opening, json.dumps(answer), sep="\n", end="", flush=True)
            opening = ","
    finally:
        if opening == ",":
            print("\n]")
    if opening == "[":
        print("[]")


def write_csv(predictions: Iterator[Prediction], top: int) -> None:
    ranked = [f"{column}_{rank}" for rank in range(1, top + 1) for column in ("class", "probability")]
    sys.stdout.write(csv_text([["path", "label", *ranked]]))
    for prediction in predictions:
        pairs = [value for label, share in prediction.top for value in (label, round(share, 6))]
        sys.stdout.write(csv_text([[printable(prediction.path), prediction.label, *pairs]]))


def write_table(predictions: Iterator[Prediction], names: list[str]) -> None:
    width = min(30, max(map(len, [*names, "unknown"])))
    print(f"{'label':{width}}  probability  path")
    for prediction in predictions:
        known = prediction.label is not None
        share, others = (f"{prediction.top[0][1]:.1%}", prediction.top[1:]) if known else ("", prediction.top)
        rest = ", ".join(f"{label} {value:.1%}" for label, value in others)
        line = f"{prediction.label or 'unknown':{width}}  {share:>11}  {prediction.path}" + (
            f"  ({rest})" if rest else ""
        )
        print(printable(line), flush=True)
