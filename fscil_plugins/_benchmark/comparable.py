"""Checks that two data sets can serve one run: both have images, or both have the features of the same networks."""

from collections.abc import Mapping
from typing import Any

from .._common.errors import FscilError
from .._data.features_file import ExportedFeatures
from .._data.items import Data

# What these options come to is compared instead.
_IN_PREPROCESSING = ("size", "resize", "mean", "std")


def check_comparable(first: Data, second: Data, first_name: str, second_name: str, remedy: str) -> list[str]:
    """Refuse two data sets, or return what results should say about them. `remedy` is for a trained network."""
    both = f"{first_name} and {second_name}"
    if first.features is None and second.features is None:
        return []
    if first.features is None or second.features is None:
        raise FscilError(f"Of {both}, one has images and one has features. Give both in the same form.")
    if first.features.shape[1] != second.features.shape[1]:
        sizes = f"{first.features.shape[1]} and {second.features.shape[1]}"
        raise FscilError(f"{both} have {sizes} dimensions. Give features of the same backbones.")
    for data, name in ((first, first_name), (second, second_name)):
        if isinstance(data, ExportedFeatures) and data.trained_rows:
            raise FscilError(f"{name} is from a network that was trained on it, unlike the other file. {remedy}")
    if not isinstance(first, ExportedFeatures) or not isinstance(second, ExportedFeatures):
        return [f"Nothing shows that the features of {both} are from the same backbones."]
    ours, theirs = _origin_of(first.made_by), _origin_of(second.made_by)
    if differing := [name for name in ours if ours[name] != theirs[name]]:
        raise FscilError(
            f"The features of {both} differ in their {differing[0]}. Write both with the same plugins and the same "
            "--protocol."
        )
    if _details_of(first.made_by) != _details_of(second.made_by):
        return [f"The features of {both} were computed by different code, or in different precisions."]
    return []


def _origin_of(made_by: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return what decides the features, without aliases and paths."""
    members, backbones = made_by["members"], made_by["backbones"].values()
    options = [member["options"] | member["contents"] for member in members]
    return {
        "plugins": [member["name"] for member in members],
        "weights": [backbone["sha256"] for backbone in backbones],
        "preprocessing": [backbone["preprocessing"] for backbone in backbones],
        "options": [{name: one[name] for name in one if name not in _IN_PREPROCESSING} for one in options],
    }


def _details_of(made_by: Mapping[str, Any]) -> list[str]:
    return [made_by["precision"], *(member["code"] for member in made_by["members"])]
