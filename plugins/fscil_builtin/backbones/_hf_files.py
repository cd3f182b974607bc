"""Finds the files of a `transformers` model, in a folder or on Hugging Face."""

import contextlib
import json
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

from fscil_plugins import FscilError, Pin

from ._weights_files import download_error, download_from_hugging_face, sha256_of

CONFIGURATION = "config.json"
_PROCESSORS = ("preprocessor_config.json", "processor_config.json")

# In the order in which `transformers` prefers them. An index names the shards of a large model.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")


class ModelFolder:
    """A folder as `save_pretrained` writes it.

    Attributes:
        path: the folder.
        source: where it comes from, in words.
        revision: its commit on Hugging Face, if it comes from there.
    """

    def __init__(self, path: Path, source: str, revision: str = "") -> None:
        if not (path / CONFIGURATION).is_file():
            raise FscilError(f"{path} is no folder of a transformers model: it has no {CONFIGURATION}.")
        self.path = path
        self.source = source
        self.revision = revision

    def find(self, name: str) -> Path | None:
        """Return one of the model's files, or None if it has none of this name."""
        file = self.path / name
        return file if file.is_file() else None

    def processor_file(self) -> Path | None:
        """Return the file that describes the model's preprocessing, if it has one."""
        return self._first_of(_PROCESSORS)

    def _first_of(self, names: Sequence[str]) -> Path | None:
        """A file that is here goes first, since asking for another would take a connection."""
        present = [name for name in names if (self.path / name).is_file()]
        return next(filter(None, map(self.find, present or names)), None)

    def weights_files(self) -> list[Path]:
        file = self._first_of(_WEIGHTS)
        if file is None:
            raise FscilError(f"{self.source} has no weights for torch, such as {_WEIGHTS[0]}.")
        if file.suffix != ".json":
            return [file]
        shards = sorted(set(json.loads(file.read_bytes())["weight_map"].values()))
        if absent := [name for name in shards if not self.find(name)]:
            raise FscilError(f"{self.source} lacks {absent[0]}, which holds a part of its weights.")
        return [*(self.path / name for name in shards), file]


class HubFolder(ModelFolder):
    """One commit of a repository, in Hugging Face's cache. Each file is downloaded when it is first asked for."""

    def __init__(self, repository: str, pin: Pin) -> None:
        self._pin = pin
        configuration = _fetch(repository, CONFIGURATION, pin.revision or "main")
        if configuration is None:
            raise FscilError(f"{repository} is no transformers model: it has no {CONFIGURATION}.")
        folder = configuration.parent
        super().__init__(folder, repository, revision=folder.name)  # The cache names folders by their commits.

    def find(self, name: str) -> Path | None:
        file = _fetch(self.source, name, self.revision)
        if file and file.parent != self.path:
            raise FscilError(f"The revision {self.revision} of {self.source} is out of reach, and lacks {name} here.")
        return file

    def weights_files(self) -> list[Path]:
        """A mirror may serve only the main branch, which must then have the pinned weights."""
        files = super().weights_files()
        is_other_revision = self._pin.revision not in ("", self.revision)
        if is_other_revision and self._pin.sha256 and sha256_of(files[0]) != self._pin.sha256:
            raise FscilError(f"The pinned weights of {self.source} are out of reach, and its main branch has others.")
        return files


def _fetch(repository: str, name: str, revision: str) -> Path | None:
    """Return a file of this revision, or else of the main branch, which is all that a mirror may have."""
    from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        cached = try_to_load_from_cache(repository, name, revision=revision)
        if cached is not None:
            return None if cached is _CACHED_NO_EXIST else Path(cached)
        if revision != "main":
            with contextlib.suppress(Exception):  # If more than this revision is out of reach, main fails too.
                return download_from_hugging_face(repository, revision, name=name)
        return download_from_hugging_face(repository, "main", name=name)
    except LocalEntryNotFoundError as error:
        # The library says this both when the server wasn't reached, and when a mirror answers a bare "not found".
        answer = getattr(error.__cause__, "response", None)
        if answer is not None and answer.status_code == HTTPStatus.NOT_FOUND:
            return None
        raise download_error(repository, error) from error
    except EntryNotFoundError:
        return None
    except Exception as error:
        raise download_error(repository, error) from error
