"""Finds a network among a checkpoint's tensors, in any wrapper and under any prefix, by their keys and shapes."""

import collections
import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from loguru import logger
from torch import Tensor

from fscil_plugins import FscilError

from ._network_files import read_checkpoint

StateDict = dict[str, Tensor]

ENTRY_HELP = "Which network to take from a file that holds several, such as state_dict_ema."

# Data-parallel training and torch.compile put these into the keys, before whichever module they wrap.
_WRAPPING_MODULES = re.compile(r"\b(module|_orig_mod)\.")

# Of several networks, these come last: running averages, and the twins that self-supervised training keeps.
_SECONDARY = {"ema", "swa", "avg", "average", "averaged", "momentum", "shadow", "target", "student", "k", "key"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# The others go by this order of names. Saved models depend on it.
_USUAL_NAMES = (
    "params", "state_dict", "state", "model_state_dict", "model", "net",
    "backbone", "encoder_q", "feature", "network", "encoder",
)  # fmt: skip

# What training puts on top of a network. Any other key that the network lacks shows that it is another network.
_HEADS = re.compile(
    r"(fc|linear|classifier|head|\w+_head|projector|predictor|prototypes|pooler|decoder\w*|base_weight)(\.|$)"
    r"|(criterion|loss\w*|optimizer\w*)\.|(embeddings\.)?mask_token$"
)

_FEWEST_KEYS_OF_A_COPY = 12  # Some first layers have several branches, each of a few keys.
_DEEPEST_WRAPPER = 8
_KEYS_NAMED = 3


class SavedWeights:
    """A checkpoint's tensors. Each has one key, in which dots join the names of its wrappers and modules.

    Attributes:
        checkpoint: all that the file holds.
        tensors: those of the whole file.
        first_key: the key of the first layer of the network that is tried first.
    """

    def __init__(self, path: Path, entry: str | None = None) -> None:
        """`entry` is a part of the keys of the wanted network."""
        self.path = path
        self.checkpoint = read_checkpoint(path)
        self.tensors = {_WRAPPING_MODULES.sub("", key): tensor for key, tensor in _flattened(self.checkpoint)}
        self._entry = _WRAPPING_MODULES.sub("", f"{entry.strip('. ')}.") if entry else ""
        layers = [key for key, tensor in self.tensors.items() if key.endswith("weight") and tensor.ndim > 1]
        if not layers:
            raise FscilError(f"{path} holds no network's weights. Its entries are {_some(list(self.checkpoint))}.")
        first_layers = sorted([key for key in layers if _takes_pixels(self.tensors[key])] or layers[:1], key=_rank)
        self._copies = _prefixes_of_copies(first_layers, self.tensors)
        if not (wanted := [key for key in (*first_layers, *layers) if self._is_wanted(key)]):
            raise FscilError(f"{path} has no entry '{entry}'. It has {_some(self._copies or first_layers)}.")
        self.first_key = wanted[0]

    def notes(self) -> list[str]:
        """Say which network is taken, if the file holds several and the user hasn't chosen."""
        names = [prefix.removesuffix(".") or "the top level" for prefix in self._copies]
        if self._entry or not names:
            return []
        return [
            f"{self.path.name} holds several networks. It takes {names[0]} if that fits, and not "
            f"{' or '.join(names[1:])}. The option entry chooses another."
        ]

    def state_for(
        self, expected: Mapping[str, Tensor], rename: Callable[[StateDict], StateDict]
    ) -> tuple[str, StateDict]:
        """Return the prefix and the tensors of a network, which `rename` gives the keys of `expected`.

        Every key must match by name and shape, because a partly random network gives plausible, wrong results.
        """
        attempts = []
        for prefix in self._prefixes(least_keys=len(expected) // 4):
            state = self._under(prefix)
            with contextlib.suppress(Exception):  # timm's filters raise many types on another network's tensors.
                state = rename(dict(state))
            state = {key: one for key, one in state.items() if key in expected or not _is_beside_it(key, one)}
            if not (misfits := _misfits(expected, state)):
                if not self.first_key.startswith(prefix):
                    logger.warning("Of the networks in {}, that under '{}' fits, and is taken.", self.path, prefix)
                return prefix, state
            attempts.append((len(expected.keys() - state.keys()), misfits))
        _, misfits = min(attempts, key=lambda attempt: attempt[0])
        raise FscilError(f"{self.path} doesn't fit this architecture: {misfits}. Check that it is the right file.")

    def _is_wanted(self, key: str) -> bool:
        return f".{self._entry}" in f".{key}"

    def _prefixes(self, least_keys: int) -> list[str]:
        """Return the prefixes under which a network may lie, in the order in which they are tried."""
        counts = collections.Counter(prefix for key in self.tensors for prefix in prefixes_of(key))
        enough = [prefix for prefix, count in counts.items() if count >= least_keys and self._is_wanted(prefix)]
        return sorted(enough, key=_rank) or [next(filter(self._is_wanted, prefixes_of(self.first_key)))]

    def _under(self, prefix: str) -> StateDict:
        """A network at the top level may have its average beside its own layers."""
        others = [copy for copy in self._copies if copy != prefix] if prefix in self._copies else []
        inner = tuple(copy for copy in others if copy.startswith(prefix))
        keys = [key for key in self.tensors if key.startswith(prefix) and not key.startswith(inner)]
        return {key.removeprefix(prefix): self.tensors[key] for key in keys}


def prefixes_of(key: str) -> list[str]:
    """Return "", "a." and "a.b." for "a.b.c"."""
    return ["", *(key[: match.end()] for match in re.finditer(r"\.", key))]


def _flattened(entries: Mapping[Any, Any] | Sequence[Any], depth: int = 0) -> Iterator[tuple[str, Tensor]]:
    for name, value in entries.items() if isinstance(entries, Mapping) else enumerate(entries):
        if isinstance(value, Tensor):
            yield str(name), value
        elif isinstance(value, Mapping | list | tuple) and depth < _DEEPEST_WRAPPER:
            yield from ((f"{name}.{key}", tensor) for key, tensor in _flattened(value, depth + 1))


def _rank(key: str) -> tuple[bool, list[int]]:
    places = [_USUAL_NAMES.index(name) if name in _USUAL_NAMES else len(_USUAL_NAMES) for name in key.split(".")[:-1]]
    return any(word.lower() in _SECONDARY for word in _WORD.findall(key)), places


def _takes_pixels(weight: Tensor) -> bool:
    return weight.ndim == 4 and weight.shape[1] == 3


def _prefixes_of_copies(first_layers: list[str], tensors: StateDict) -> list[str]:
    """Return where the networks lie that have the same first layer with other values, if there are several."""
    first, *others = first_layers
    prefixes: dict[str, None] = {}
    for other in others:
        endings = [first.removeprefix(prefix) for prefix in prefixes_of(first)]
        shared = next((ending for ending in endings if f".{other}".endswith(f".{ending}")), "")
        pair = first.removesuffix(shared), other.removesuffix(shared)
        is_alike = "." in shared and tensors[first].shape == tensors[other].shape
        if is_alike and _are_other_networks(pair, tensors):
            prefixes |= dict.fromkeys(pair)
    return list(prefixes)


def _are_other_networks(prefixes: tuple[str, str], tensors: StateDict) -> bool:
    """Say whether two prefixes have many keys in common, and not with the same values."""
    twins = [(key, prefixes[1] + key.removeprefix(prefixes[0])) for key in tensors if key.startswith(prefixes[0])]
    twins = [(key, twin) for key, twin in twins if twin in tensors]
    return len(twins) >= _FEWEST_KEYS_OF_A_COPY and not all(tensors[key].equal(tensors[twin]) for key, twin in twins)


def _is_beside_it(key: str, tensor: Tensor) -> bool:
    """A file may have a head beside the network, or a number such as its epoch."""
    return bool(_HEADS.match(key)) or ("." not in key and tensor.ndim == 0)


def _misfits(expected: Mapping[str, Tensor], state: StateDict) -> str:
    # Older checkpoints lack batch norm's step counters, which affect no output.
    required_keys = [key for key in expected if not key.endswith("num_batches_tracked")]
    keys_by_problem = {
        "missing": [key for key in required_keys if key not in state],
        "unexpected": [key for key in state if key not in expected],
        "misshapen": [
            f"{key} ({list(tensor.shape)} in place of {list(expected[key].shape)})"
            for key, tensor in state.items()
            if key in expected and tensor.shape != expected[key].shape
        ],
    }
    return "; ".join(
        f"{len(keys)} {problem} keys, such as {_some(keys)}" for problem, keys in keys_by_problem.items() if keys
    )


def _some(keys: list[Any]) -> str:
    return ", ".join(str(key).removesuffix(".") for key in keys[:_KEYS_NAMED])
