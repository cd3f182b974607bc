"""Makes a saved model's plugins and branches again. Its names are only looked up among the installed plugins."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
from loguru import logger

from ..._common.conversion import as_json, takes_python_objects
from ..._common.errors import FscilError
from ..._common.options import options_of
from ..._data.preprocessing import Preprocessing
from ..._engine.networks.branch import Branch, make_branch
from ..._plugins.composition import Composition, composition_of
from ..._plugins.discovery import PluginClass, from_name
from ..._plugins.kinds import Pin, Weights
from ..._plugins.member import Member
from .local_files import with_local_paths
from .migration import parse_printed


def restore_composition(
    saved_members: Sequence[Mapping[str, Any]],
    supplied: Mapping[str, PluginClass],
    given: Mapping[str, object],
    model_folder: Path,
) -> Composition:
    """`supplied` has the plugins that are in no package, by name, and `given` the options that the user sets."""
    unused = dict(given)
    members: list[Member[Any]] = []
    for saved in saved_members:
        plugin_class = supplied.get(saved["name"]) or _installed_class(saved["name"], saved["package"])
        saved = {**saved, "options": with_local_paths(saved, plugin_class, model_folder)}
        member = Member[Any](saved["alias"], plugin_class, _restore_options(saved, plugin_class, unused))
        _warn_of_changed_files(member, saved)
        members.append(member)
    if unused:
        raise FscilError(f"'{next(iter(unused))}' can't be set. Only the paths of a saved model's plugins can.")
    return composition_of(members)


def _installed_class(name: str, package: str) -> PluginClass:
    if not package:
        raise FscilError(
            f"The model uses '{name}', which is in no installed package. A model file never runs code, so name it "
            f"yourself: --plugin path/to/file.py:{name}, or load(..., plugins=[{name}])."
        )
    try:
        return from_name(name)
    except FscilError as error:
        raise FscilError(f"The model needs the plugin '{name}' of the package {package}. {error}") from error


def _restore_options(
    saved: Mapping[str, Any], plugin_class: PluginClass, given: dict[str, object]
) -> dict[str, object]:
    """Return a member's options. Those of `given` that it takes are removed from there."""
    options = dict(saved["options"])
    for name, declared in options_of(plugin_class.cls).items():
        key = f"{saved['alias']}.{name}"
        was_python_object = takes_python_objects(declared.type) and options.get(name) is not None
        if key in given and (declared.is_path or was_python_object or name in saved["contents"]):
            options[name] = given.pop(key)
        elif name in options:
            try:
                is_printed = saved.get("has_printed_options")
                options[name] = parse_printed(options[name], declared) if is_printed else declared.parse(options[name])
            except FscilError:
                if not was_python_object:
                    raise
                if options.pop(name) != as_json(declared.default):
                    logger.warning("A model file can't hold {}, so it has its default. Pass it to load().", key)
    return options


def _warn_of_changed_files(member: Member[Any], saved: Mapping[str, Any]) -> None:
    if member.kind == "backbone":
        return  # Its weights and its behaviour are checked instead.
    for name, digest in saved["contents"].items():
        if member.fingerprint.contents.get(name, digest) != digest and options_of(type(member.plugin))[name].is_path:
            logger.warning("The file of {}.{} has changed since the model was saved.", member.alias, name)


def restore_branches(
    composition: Composition, description: Mapping[str, Any], bundled: Sequence[Weights] = ()
) -> list[Branch]:
    """Find the weights again, and check them. The preprocessing is the saved one, whatever the backbone says now."""
    branches = []
    named_files = {member["alias"]: member["contents"] for member in description["members"]}
    for index, (backbone, saved) in enumerate(zip(composition.backbones, description["backbones"], strict=True)):
        backbone.plugin.saved_pin = Pin(saved["revision"], saved["sha256"] or "")
        try:
            branch = make_branch(backbone, composition, weights=bundled[index] if bundled else None)
        except (FscilError, FileNotFoundError) as error:
            if not (
                lost := [name for name in named_files[backbone.alias] if name not in backbone.fingerprint.contents]
            ):
                raise
            remedy = f"Put its weights beside the model, or give them with --set {backbone.alias}.{lost[0]}=FILE."
            raise FscilError(f"{error} {remedy}") from error
        if branch.weights_digest != saved["sha256"]:
            option = next(iter(named_files[backbone.alias]), "weights")
            raise FscilError(
                f"The weights of '{branch.alias}' ({branch.weights.source}) differ from those that the model was "
                f"fitted with (SHA-256 {saved['sha256']}). Give that file with --set {branch.alias}.{option}=FILE, or "
                "fit again."
            )
        # The same file may have come under another revision, from a mirror.
        weights = attrs.evolve(branch.weights, revision=saved["revision"] or branch.weights.revision)
        preprocessing = Preprocessing(**saved["preprocessing"])
        frozen_seed = tuple(saved["frozen_seed"])
        branches.append(attrs.evolve(branch, weights=weights, preprocessing=preprocessing, frozen_seed=frozen_seed))
    return branches
