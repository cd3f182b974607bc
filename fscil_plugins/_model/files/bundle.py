"""Carries the files of pretrained weights inside a model file, so that it needs no download and no cache."""

import hashlib
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from ..._common.conversion import as_path
from ..._common.errors import FscilError
from ..._data.preprocessing import Preprocessing
from ..._engine.encoding.text_side import text_side_of
from ..._engine.networks.branch import Branch, digest_of_weights
from ..._plugins.kinds import Weights


def _files_of(weights: Weights) -> list[Path]:
    return [as_path(file) for file in (weights.file, *weights.more_files) if file]


def pack(branches: Sequence[Branch], *, with_text: bool) -> tuple[dict[str, Tensor], list[dict[str, Any]]]:
    """Return the bytes of each weights file, and for each branch what its backbone's `describe` said.

    `with_text` adds the files of the text sides, which a class that comes later will need.
    """
    tensors: dict[str, Tensor] = {}
    records = []
    for index, branch in enumerate(branches):
        files = _files_of(branch.weights)
        contents = [np.fromfile(file, np.uint8) for file in files]
        if (
            digest_of_weights([hashlib.sha256(content.data).hexdigest() for content in contents])
            != branch.weights_digest
        ):
            raise FscilError(f"The weights of '{branch.alias}' have changed since they were read. Restore {files[0]}.")
        record = attrs.asdict(attrs.evolve(branch.weights, file=None, more_files=()))
        record |= {"file": bool(branch.weights.file), "more_files": [file.name for file in files]}
        if with_text and (plugin := text_side_of(branch)):
            with branch.backbone.named_in_errors("text_files"):
                text_files = plugin.text_files(branch.weights)
            contents += [np.fromfile(file, np.uint8) for file in text_files]
            record["text_files"] = [file.name for file in text_files]
        tensors |= {f"{index}.{number}": torch.from_numpy(content) for number, content in enumerate(contents)}
        records.append(record)
    return tensors, records


class Unpacked:
    """A bundle's files in a temporary folder, which lasts as long as this object. Backbones build from files.

    Attributes:
        weights: for each branch, the record that stands in for its backbone's `describe`.
    """

    def __init__(self, tensors: Mapping[str, Tensor], records: Sequence[Mapping[str, Any]]) -> None:
        root = Path(tempfile.mkdtemp(prefix="fscil-bundle-"))
        weakref.finalize(self, shutil.rmtree, root, ignore_errors=True)
        self.weights = []
        for index, record in enumerate(records):
            folder = root / str(index)
            folder.mkdir()
            described = dict(record)
            names = [*record["more_files"], *described.pop("text_files", ())]
            files = [folder / Path(name).name for name in names]  # A name can't lead out of the folder.
            for number, file in enumerate(files):
                tensors[f"{index}.{number}"].numpy().tofile(file)
            del files[len(record["more_files"]) :]
            restored = {
                "file": files.pop(0) if record["file"] else None,
                "more_files": files,
                "preprocessing": Preprocessing(**record["preprocessing"]),
            }
            self.weights.append(Weights(**{**described, **restored}))
