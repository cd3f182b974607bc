"""Tells whether a run is an earlier one again, so that it may replace that one's result."""

from typing import Any

from .._common.digests import digest_of
from .._common.errors import listing
from .._common.settings import CLASS_ORDERS, Role
from .provenance import WHERE_DATA_IS, Config, options_of_datasets, recorded_settings

# The name of the data in a result whose images or features came from a program.
IN_MEMORY = "in memory"


def difference_of_work(old: Config, new: Config) -> str | None:
    """Say why a run isn't an earlier one again, if it isn't. It may have newer code and files, and more seeds."""
    if not set(old["seeds"]) <= set(new["seeds"]):
        return f"it has the seeds {listing(old['seeds'])}"
    if [member["name"] for member in _members_of(old)] != [member["name"] for member in _members_of(new)]:
        return f"it is of {old['plugins']}"
    if old["data_digest"] != new["data_digest"] and IN_MEMORY in (old["dataset"], new["dataset"]):
        return "it is on other data"
    after = _request_of(new)
    for name, (typed, content) in _request_of(old).items():
        new_typed, new_content = after.get(name, (typed, content))
        if typed != new_typed and (content is None or content != new_content):  # A file may be edited, or else moved.
            return f"it has {name}={typed}"
    return None


def _members_of(config: Config) -> list[dict[str, Any]]:
    return [member for member in config["members"] if member["kind"] not in ("metric", "observer")]


def _request_of(config: Config) -> dict[str, tuple[Any, str | None]]:
    """Return each setting and option without aliases: its value, and the digest of any content that this names."""
    contents = dict.fromkeys(WHERE_DATA_IS, config["data_digest"]) | {"index_list": config["lists_digest"]}
    if config["class_order"] not in CLASS_ORDERS:
        contents["class_order"] = config["order_digest"] or config["data_digest"]
    settings = recorded_settings(config, Role.DATA) | recorded_settings(config, Role.COMPUTATION)
    settings |= options_of_datasets(config)
    contents |= config["dataset_contents"] | {"validation_classes": digest_of(config["held_out"])}
    request = {name: (value, contents.get(name)) for name, value in settings.items()}
    names: list[str] = []
    for member in _members_of(config):
        owner = f"{member['name']}{names.count(member['name']) or ''}"
        names.append(member["name"])
        request |= {
            f"{owner}.{name}": (value, member["contents"].get(name)) for name, value in member["options"].items()
        }
    return request
