"""Keeps this machine's paths out of a model file, and finds the files that its plugins name all the same.

A model has each file's bare name and its digest. Where the file lay is noted among the user's own application state.
"""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs

from ..._common.conversion import plain_values
from ..._common.errors import WriteError
from ..._common.files import read_text, write_text
from ..._common.options import option_values
from ..._common.spellings import with_typed_paths
from ..._engine.engine import Engine
from ..._plugins.discovery import PluginClass


def _note_on(digest: str) -> Path:
    return platformdirs.user_state_path("fscil") / "places" / Path(digest).name


def _noted_places(digest: str) -> list[str]:
    return read_text(_note_on(digest)).splitlines() if _note_on(digest).is_file() else []


def without_local_paths(description: dict[str, Any], engine: Engine) -> dict[str, Any]:
    """Return a model's description with bare names for paths, and with the digests of each plugin's `files`."""
    paths = []
    for member, saved in zip(engine.composition.members, description["members"], strict=True):
        files = [file for file in member.fingerprint.files if file.exists()]
        saved["files"] = [[file.name, member.plugin_class.content_of(file)] for file in files]
        for file, (_, digest) in zip(files, saved["files"], strict=True):
            if str(file) not in (places := _noted_places(digest)):
                with contextlib.suppress(WriteError):  # The user is then asked for the file.
                    write_text(_note_on(digest), "\n".join([str(file), *places]))
        paths += [*member.fingerprint.files, *plain_values(option_values(member.plugin))]
    return with_typed_paths(description, {}, [path for path in paths if isinstance(path, Path)])


def with_local_paths(saved: Mapping[str, Any], plugin_class: PluginClass, model_folder: Path) -> dict[str, Any]:
    """Return a saved plugin's options, with the path of each file that lies where it did, or beside the model."""
    found: dict[str, list[str]] = {}
    for name, digest in saved.get("files", ()):
        places = [place for place in [*map(Path, _noted_places(digest)), model_folder / name] if place.exists()]
        unchanged = (place for place in places if plugin_class.content_of(place) == digest)
        found.setdefault(name, []).append(str(next(unchanged, places[0] if places else name)))

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: restored(item) for key, item in value.items()}
        if isinstance(value, list):
            return [restored(item) for item in value]
        return found[value].pop(0) if isinstance(value, str) and found.get(value) else value

    return restored(saved["options"])
