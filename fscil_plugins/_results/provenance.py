"""What made a result, in a form in which two results can be compared."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._common.digests import digest_of
from .._common.errors import listing
from .._common.references import name_in
from .._common.settings import CLASS_ORDERS, DATASETS, Role, settings_with
from .migration import UNRECORDED

_DIGEST_LENGTH_IN_LABELS = 8
_CLASSES_IN_LABELS = 3

# These settings only say where the data is and how its files are read. Its digest covers what comes of them.
WHERE_DATA_IS = (*DATASETS, "root", "photos", "label_column", "keep_names")

# A result's `config`.
Config = Mapping[str, Any]


def recorded_settings(config: Config, role: Role) -> dict[str, Any]:
    return {name: config[name] for name in settings_with(role)}


def options_of_plugins(config: Config) -> dict[str, Any]:
    """Return the options by `ALIAS.OPTION`."""
    return {f"{one['alias']}.{name}": value for one in config["members"] for name, value in one["options"].items()}


def options_of_datasets(config: Config, settings: Sequence[str] = DATASETS) -> dict[str, Any]:
    """Return the options of the data sets that these settings name, by `NAME.OPTION`."""
    return {
        f"{name_in(config[setting])}.{name}": value
        for setting in settings
        for name, value in config[f"{setting}_options"].items()
    }


def _datasets_used(config: Config) -> list[str]:
    """Return the settings whose data a result's figures are on. That for validation is nothing to a test."""
    return [setting for setting in DATASETS if setting != "validation_dataset" or config["validate"]]


def held_out_of(config: Config) -> list[str]:
    """Return the held-out classes that bear on a result's figures. Those of another data set don't on a test."""
    return config["held_out"] if config["validate"] or not config["validation_dataset"] else []


def data_of(config: Config) -> dict[str, Any]:
    """Return what a result says about its data, except for the seed's split."""
    data = recorded_settings(config, Role.DATA) | options_of_datasets(config, _datasets_used(config))
    if not config["validate"]:
        del data["validation_dataset"]
    if data["validation_classes"]:  # They may have been typed as numbers, or as a file.
        data["validation_classes"] = listing(held_out_of(config), _CLASSES_IN_LABELS) or None
    return data | {"content": _short(config["data_digest"])}


def data_identity(config: Config) -> dict[str, Any]:
    """Return all that tells a result's data apart. Where its content is known, names and paths don't count."""
    data = data_of(config)
    if data["content"] == UNRECORDED:
        return data
    order = data["class_order"] if data["class_order"] in CLASS_ORDERS else "a file"
    data |= {key: digest for key, digest in config["dataset_contents"].items() if key in data}
    data["validation_classes"] = held_out_of(config)
    return data | dict.fromkeys(WHERE_DATA_IS) | {"index_list": config["lists_digest"], "class_order": order}


def choices_of(config: Config) -> dict[str, Any]:
    """Return what the user chose beside the plugins and the data, such as options and weights."""
    choices = recorded_settings(config, Role.COMPUTATION) | options_of_plugins(config)
    for alias, backbone in config["backbones"].items():
        choices[f"{alias}.sha256"] = _short(backbone["sha256"] or "")
    return choices


def fingerprints_of(config: Config) -> dict[str, Any]:
    """Return what can change while the user's choices stay: the plugins' code, and the files that they read."""
    fingerprints: dict[str, Any] = {"edited": ",".join(config["edited_files"]) or None}
    for setting in _datasets_used(config):
        if code := config[f"{setting}_code"]:
            fingerprints[f"{name_in(config[setting])}:code"] = _short(code)
    for alias, backbone in config["backbones"].items():
        fingerprints[f"{alias}:preprocessing"] = _short(digest_of(backbone["preprocessing"]))
    for member in config["members"]:
        alias = member["alias"]
        fingerprints[f"{alias}:code"] = _short(member["code"])
        if member["package"]:
            fingerprints[f"{alias}:version"] = member["version"]
        for name in member["options"]:
            fingerprints[f"{alias}.{name}:content"] = _short(member["contents"].get(name, "")) or None
    return fingerprints


def details_of_method(config: Config) -> dict[str, Any]:
    """Return all that the runs of one row must agree in."""
    return without_tuned(choices_of(config) | fingerprints_of(config), config)


def without_tuned(details: Mapping[str, Any], config: Config) -> dict[str, Any]:
    """Replace the details that follow from tuned options, which may differ by seed, by a digest of the search."""
    tuned = set()
    for key in config.get("tune", {}).get("options", ()):
        alias = key.rpartition(".")[0]
        tuned |= {key, f"{key}:content", f"{alias}:preprocessing", f"{alias}.sha256"}
    kept = {name: value for name, value in details.items() if name not in tuned}
    search = {key: value for key, value in config.get("tune", {}).items() if key != "held_out"}
    return kept | {"tune": _short(digest_of(search)) if search else None}


def changes_between(old: Config, new: Config) -> list[str]:
    """Say in which ways two results of the same cell were made differently. Each way is a clause."""
    if old["data_digest"] == UNRECORDED:
        return ["an earlier fscil recorded neither the code nor the data"]
    before = _all_details(old)
    after = _all_details(new)
    changed = [name for name in after if name in before and before[name] != after[name]]
    if not set(changed).isdisjoint(settings_with(Role.DATA)):
        changed = [name for name in changed if name != "content"]  # Other settings take other items.
    return [_change_text(name, before[name], after[name]) for name in changed]


def with_one_spelling_per_file(configs: Sequence[Config]) -> list[Config]:
    """Return the configs, in which options that name the same content all have the first one's path."""
    spellings: dict[tuple[str, str], Any] = {}

    def respelled(member: Mapping[str, Any]) -> dict[str, Any]:
        paths = {
            name: path
            for name, path in member["options"].items()
            if name in member["contents"] and isinstance(path, str)
        }
        first = {name: spellings.setdefault((name, member["contents"][name]), path) for name, path in paths.items()}
        return {**member, "options": member["options"] | first}

    return [{**config, "members": list(map(respelled, config["members"]))} for config in configs]


def _all_details(config: Config) -> dict[str, Any]:
    others = {
        "plugins": config["plugins"],
        "metrics": ",".join(config["metrics"]) or "none",
        "tune": config.get("tune"),
        "class_order:content": config["order_digest"],
    }
    return data_of(config) | choices_of(config) | fingerprints_of(config) | others


def _change_text(name: str, before: object, after: object) -> str:
    owner, _, detail = name.rpartition(":")
    if name == "content":
        return "the data has changed"
    if name == "tune":
        return "[tune] has changed"
    if name == "edited":
        return f"{before} was edited during the run"
    if detail in ("code", "preprocessing"):
        return f"the {detail} of '{owner}' has changed"
    if detail == "content":
        return f"the content of {owner} has changed"
    if name.endswith(".sha256"):
        return f"the weights of '{name.removesuffix('.sha256')}' have changed"
    return f"{name} has changed from {before} to {after}"


def _short(digest: str) -> str:
    return digest if digest == UNRECORDED else digest[:_DIGEST_LENGTH_IN_LABELS]
