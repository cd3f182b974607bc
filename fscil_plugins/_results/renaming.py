"""Gives a result the aliases and the paths of another run that computes the same."""

import re
from collections.abc import Mapping
from typing import Any

from .provenance import Config
from .result import Result

# What a result knows from its run, and no job beforehand.
_AS_IT_TURNED_OUT = ("device", "precision", "edited_files", "key")


def renamed(result: Result, config: Config) -> Result:
    old = result["config"]
    if old["key"] != config["key"]:  # The code or the data changed before it ran, and it must go on saying so.
        return Result(result, config=old | {name: config[name] for name in ["tune"] if name in config})
    aliases = {was["alias"]: member["alias"] for was, member in zip(old["members"], config["members"], strict=True)}
    # A note names a plugin in quotes, before a colon at its start, or before one of its options.
    names = "|".join(map(re.escape, aliases))
    mention = re.compile(rf"(?<=')(?:{names})(?=')|^(?:{names})(?=:)|(?<= )(?:{names})(?=\.\w+=)")

    def by_new_alias(by_alias: Mapping[str, Any]) -> dict[str, Any]:
        return {aliases[alias]: value for alias, value in by_alias.items()}

    def reworded(notes: list[str]) -> list[str]:
        return [mention.sub(lambda match: aliases[match[0]], note) for note in notes]

    return Result(
        result,
        config={**config, **{name: old[name] for name in _AS_IT_TURNED_OUT}},
        notes=reworded(result["notes"]),
        caveats=reworded(result["caveats"]),
        runs=[
            run | {key: by_new_alias(run.get(key, {})) for key in ("diagnostics", "training")} for run in result["runs"]
        ],
    )
