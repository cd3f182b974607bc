"""Turns a result into the settings that run it again."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from loguru import logger

import fscil_registry as registry

from .._common.errors import FscilError
from .._common.references import is_file_reference, name_in
from .._common.settings import DATASETS, Role, settings_with
from .._plugins.discovery import from_file
from .._results.migration import UNRECORDED
from .._results.provenance import Config, changes_between, options_of_datasets, options_of_plugins
from .._results.result import read_result
from .._results.same_work import IN_MEMORY
from .job import SETTLED_BY_DATA, Job
from .made_with import PLUGINS


def is_result(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def settings_of_result(path: Path, replaced: Mapping[str, Any]) -> dict[str, Any]:
    """`replaced` has the settings that the user gives beside it, which need not be found."""
    if not path.is_file():
        raise FscilError(f"There is no file {path}.")
    config = read_result(path)["config"]
    if config["dataset"] == IN_MEMORY and "dataset" not in replaced:
        raise FscilError(f"The data of {path} came from a program. Give it again, as the dataset.")
    if config["asked"] is None and config["validate"]:
        raise FscilError(f"{path} is from an earlier fscil, and doesn't say which protocol it validates.")

    settings = {name: config[name] for name in [*settings_with(Role.DATA, Role.COMPUTATION), "seeds"]}
    if config["asked"] is not None:
        settings |= {name: config["asked"].get(name) for name in SETTLED_BY_DATA}
    for setting, are_metrics in (("plugins", False), ("metrics", True)):
        members = [member for member in config["members"] if (member["kind"] == "metric") == are_metrics]
        if replaced.keys().isdisjoint([setting] if are_metrics else ["plugins", "preset"]):
            settings[setting] = ",".join(_reference_to(member, config, path) for member in members) or None
    settings.setdefault("plugins", config["plugins"])  # Whatever replaces these also drops their options.
    options = options_of_plugins(config)
    for setting in (*DATASETS, "protocol"):
        if settings[setting] and setting not in replaced:
            settings[setting] = _data_reference(setting, settings[setting], config, path)
    same = [one for one in DATASETS if name_in(str(replaced.get(one, config[one]))) == name_in(str(config[one]))]
    options |= options_of_datasets(config, same)
    return {name: value for name, value in settings.items() if value is not None} | {"set": options}


def _reference_to(member: Mapping[str, Any], config: Config, path: Path) -> str:
    """A loose plugin runs as the output folder has kept it, or else as its own file is now."""
    alias, name = member["alias"], member["name"]
    if member["package"]:
        return f"{alias}={name}"
    source = config["sources"].get(alias)
    files = [*_kept_files(source, path), *([Path(source)] if source and Path(source).is_file() else [])]
    if not files:
        raise FscilError(f"{path} needs the plugin {name}, whose file isn't beside it. Name the plugins yourself.")
    return f"{alias}={files[0]}:{name}"


def _kept_files(source: str | None, path: Path) -> list[Path]:
    files = [folder / PLUGINS / source for folder in (path.parent, path.parent.parent)] if source else []
    return [file for file in files if file.is_file()]


def _data_reference(setting: str, typed: str, config: Config, path: Path) -> str:
    """A loose data set runs as it was kept too. If its own file is the same, that runs, for data may lie beside it."""
    kept = _kept_files(config["dataset_sources"].get(setting), path)
    if not kept:
        is_named = is_file_reference(typed) or registry.is_installed(typed, ["dataset"])
        if config.get(f"{setting}_code") and not is_named:
            raise FscilError(f"{path} needs the data set {typed}, whose file isn't beside it. Give it as {setting}.")
        return typed
    reference = f"{kept[0]}:{name_in(typed)}"
    with contextlib.suppress(FscilError):
        if is_file_reference(typed) and from_file(typed).code.digest == from_file(reference).code.digest:
            return typed
    return reference


def warn_of_changes(path: Path, job: Job) -> None:
    """Say why a run may not give a result's figures again."""
    config = read_result(path)["config"]
    if config["key"] not in (job.key, UNRECORDED):
        now = job.as_json() | {name: config[name] for name in ("edited_files", "tune") if name in config}
        other_seeds = ["the seeds have changed"] if list(now["seeds"]) != config["seeds"] else []
        changes = (
            " and ".join([*changes_between(config, now), *other_seeds]) or "the split or the preprocessing has changed"
        )
        logger.warning("This run differs from that of {}: {}.", path, changes)
