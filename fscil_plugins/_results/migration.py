"""Brings the results and the grids of earlier releases into today's form. Nothing else knows what they lack."""

from collections.abc import Mapping
from typing import Any

from .._common.conversion import as_json
from .._common.digests import digest_of
from .._common.settings import DATASETS, SETTINGS, Role, settings_with
from .metrics import generalised_accuracy

# This stands for a digest that version 0.1 didn't take.
UNRECORDED = "unrecorded"

_NO_SIZE_OF_NETWORKS = dict.fromkeys(["parameters", "trained_parameters", "flops"])


def upgraded_result(result: Mapping[str, Any]) -> dict[str, Any]:
    caveats = [note for note in result["notes"] if "test images are also training images" in note]
    runs = [_upgraded_run(run) for run in result["runs"]]
    return {
        **result,
        "caveats": result.get("caveats", caveats),
        "config": _upgraded_config(result["config"]),
        "runs": runs,
    }


def _upgraded_config(config: Mapping[str, Any]) -> dict[str, Any]:
    # A result that is older than a setting was made with its default.
    absent = {name: as_json(SETTINGS[name].default) for name in settings_with(Role.DATA, Role.COMPUTATION)}
    for setting in DATASETS:
        absent |= {f"{setting}_options": {}, f"{setting}_code": ""}
    absent |= {"dataset_contents": {}, "dataset_sources": {}, "data_digest": UNRECORDED, "metrics": {}}
    absent |= {"held_out": [], "two_datasets": False}
    absent |= {"edited_files": [], "key": UNRECORDED, "order_digest": None, "sources": {}}
    absent |= {"asked": None, "standard": None, "full_sessions": config.get("sessions")}
    absent["lists_digest"] = digest_of(config["index_list"]) if config.get("index_list") else None
    if config.get("class_order") == "novel" and config.get("order_digest"):  # It was the name of a file.
        config = {**config, "class_order": "./novel"}
    return {**absent, **config, "members": [_upgraded_member(member) for member in config["members"]]}


def _upgraded_member(member: Mapping[str, Any]) -> dict[str, Any]:
    """In version 0.1, the version of a plugin in no package was a digest of its file."""
    return {"code": UNRECORDED if member["package"] else member["version"], "contents": {}, **member}


def _upgraded_run(run: Mapping[str, Any]) -> dict[str, Any]:
    absent = {"forced_shots": False, "accuracy_matrix": [], "class_accuracy": [], "training": {}, "feature_map": None}
    upgraded = {**absent, **run, "cost": run.get("cost") and _NO_SIZE_OF_NETWORKS | run["cost"]}
    if upgraded["accuracy_matrix"] and "gacc" not in run["final"]:
        upgraded["final"] = run["final"] | {"gacc": generalised_accuracy(run["sessions"], run["accuracy_matrix"])}
    return upgraded


def upgraded_manifest(manifest: Mapping[str, Any]) -> dict[str, Any]:
    return {"names": {}, "latex": {}, "metrics": [], "spread": "interval", "baseline": None, "trials": [], **manifest}
