"""Lets a training that was interrupted under version 0.1 go on. That version's cache keys had no digest of the code."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from loguru import logger

from .._common.digests import digest_of, file_digest
from .._common.options import options_of
from .._plugins.member import Member
from .branch import Branch

_OWN_PACKAGE = "fscil-plugins"
_OLD_VERSION = "0.1.0"
_VERSION_LENGTH = 12
_OLD_PREPROCESSING_FIELDS = ("size", "resize", "squash", "interpolation", "mean", "std")

# Built-in trainers have gained these options since. At its default, each trains as version 0.1 did.
_NEWER_OPTIONS = ("optimiser", "warmup_steps", "stop_after")


def take_over_old_checkpoints(branch: Branch, circumstances: Sequence[object], folder: Path) -> None:
    """Move to `folder` the checkpoints that version 0.1 would have resumed from, if there are any."""
    recipes = [_old_recipe(member) for member in [branch.backbone, *branch.trainers]]
    preprocessing = {name: getattr(branch.preprocessing, name) for name in _OLD_PREPROCESSING_FIELDS}
    identity = [recipes, branch.weights_digest, preprocessing, ""]
    old_folder = folder.with_stem(digest_of(identity, *circumstances))
    if old_folder.is_dir() and not folder.exists():
        old_folder.rename(folder)
        logger.warning(
            "'{}' resumes from a checkpoint of an earlier fscil, which didn't record the code. If you have edited its "
            "backbone or trainer since, run again with --fresh.",
            branch.alias,
        )


def _old_recipe(member: Member[Any]) -> list[object]:
    plugin_class = member.plugin_class
    declared = options_of(plugin_class.cls)
    options = {name: value for name, value in member.fingerprint.options.items() if declared[name].recipe}
    if plugin_class.package == _OWN_PACKAGE:
        for name in _NEWER_OPTIONS:
            if name in options and options[name] == declared[name].default:
                del options[name]
    version = _OLD_VERSION if plugin_class.package == _OWN_PACKAGE else plugin_class.version
    file = getattr(inspect.getmodule(plugin_class.cls), "__file__", None)
    if not plugin_class.package and file and Path(file).is_file():
        version = file_digest(Path(file))[:_VERSION_LENGTH]
    return [plugin_class.name, version, options]
