"""What made a result, in a form in which two results can be compared."""

from collections.abc import Mapping
from typing import Any

from .._common.conversion import as_json
from .._common.digests import digest_of
from .._common.settings import SETTINGS, Role, settings_with

_DIGEST_LENGTH_IN_LABELS = 8
_UNRECORDED = "unrecorded"

# A result's `config`.
Config = Mapping[str, Any]


def recorded_settings(config: Config, role: Role) -> dict[str, Any]:
    """Return a result's settings of one role. A result that is older than a setting was made with its default."""
    return {name: config.get(name, as_json(SETTINGS[name].default)) for name in settings_with(role)}


def data_of(config: Config) -> dict[str, Any]:
    """Return all that tells a result's data apart, except for the seed's split."""
    options = {f"{config['dataset']}.{name}": value for name, value in config.get("dataset_options", {}).items()}
    return recorded_settings(config, Role.DATA) | options | {"content": _short(config.get("data_digest", _UNRECORDED))}


def choices_of(config: Config) -> dict[str, Any]:
    """Return what the user chose beside the plugins and the data, such as options and weights."""
    choices = recorded_settings(config, Role.COMPUTATION)
    for member in config["members"]:
        for name, value in member["options"].items():
            choices[f"{member['alias']}.{name}"] = value
    for alias, backbone in config["backbones"].items():
        choices[f"{alias}.sha256"] = _short(backbone["sha256"] or "")
    return choices


def fingerprints_of(config: Config) -> dict[str, Any]:
    """Return what can change while the user's choices stay: the plugins' code, and the files that they read."""
    fingerprints: dict[str, Any] = {"edited": ",".join(config.get("edited_files", [])) or None}
    if config.get("dataset_code"):
        fingerprints[f"{config['dataset']}:code"] = _short(config["dataset_code"])
    for alias, backbone in config["backbones"].items():
        fingerprints[f"{alias}:preprocessing"] = _short(digest_of(backbone["preprocessing"]))
    for member in config["members"]:
        alias = member["alias"]
        # Version 0.1 recorded no code, but the version of a plugin in no package was a digest of its file.
        fingerprints[f"{alias}:code"] = _short(member.get("code", _UNRECORDED))
        if member["package"] or "code" not in member:
            fingerprints[f"{alias}:version"] = member["version"]
        for name in member["options"]:
            fingerprints[f"{alias}.{name}:content"] = _short(member.get("contents", {}).get(name, "")) or None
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
    return kept | {"tune": _short(digest_of(config["tune"])) if "tune" in config else None}


def changes_between(old: Config, new: Config) -> list[str]:
    """Say in which ways two results of the same cell were made differently. Each way is a clause."""
    if "data_digest" not in old:
        return ["an earlier fscil recorded neither the code nor the data"]
    before = _all_details(old)
    after = _all_details(new)
    changed = [name for name in after if name in before and before[name] != after[name]]
    if not set(changed).isdisjoint(settings_with(Role.DATA)):
        changed = [name for name in changed if name != "content"]  # Other settings take other items.
    return [_change_text(name, before[name], after[name]) for name in changed]


def _all_details(config: Config) -> dict[str, Any]:
    others = {
        "plugins": config["plugins"],
        "metrics": ",".join(config.get("metrics", {})) or "none",
        "tune": config.get("tune"),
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
    return digest if digest == _UNRECORDED else digest[:_DIGEST_LENGTH_IN_LABELS]
