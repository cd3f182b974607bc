"""Digests a plugin's code: its author's files whole, the values that they reach, the core, and libraries' versions."""

import functools
import sys
import uuid
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

import attrs
from loguru import logger

from .._common.digests import digest_of
from .._common.modules import is_python_or_core, locate, read_code
from .kinds import Classifier, Trainer
from .plugin_files import is_private, text_of
from .sources import read_sources
from .values import Reach

_NOT_COMPUTING = ("_authoring", "_cli", "_grid", "_model", "_server", "figures", "tables")
_LIBRARIES_OF_THE_CORE = {"numpy", "pillow", "torch", "torchvision"}
_HEAD_HOOKS = frozenset(
    ["after_base", "on_session", "add_names", "predict", "class_weights", "add_shots", "remove_class"]
)
_TRAINING_HOOKS = frozenset(["prepare_network", "train_base", "train_session", "encode"])
_ANY_HEAD_MAY_SET = {"paper", "quick_options", "check_base_session", "check_backbone", "exports", "reads"}


@attrs.frozen
class Code:
    """A class's code.

    Attributes:
        digest: of all that it depends on.
        mentions: the names in it.
        late_files: the files that Python may yet read.
        texts: the author's Python files, as they were when the digest was taken.
        own_file: the one of those that has the class, unless the class is a script's or a notebook's.
    """

    digest: str
    mentions: set[str] = attrs.field(repr=False)
    late_files: list[Path] = attrs.field(repr=False)
    texts: dict[Path, str] = attrs.field(repr=False)
    own_file: Path | None = attrs.field(repr=False)


def code_of(cls: type, own_packages: Collection[str], cut: frozenset[str] = frozenset()) -> Code:
    """Return a class's code, without the methods named in `cut`. `own_packages` are the author's, wherever they lie."""
    homes = {parent.__module__ for parent in cls.__mro__ if not is_python_or_core(parent.__module__)}
    sources = read_sources(homes, {*own_packages, *(home.partition(".")[0] for home in homes)}, cut)
    texts = {name: text for name, text in sources.items() if text is not None}
    files = {name: Path(spec.origin) for name in texts if (spec := locate(name)) and spec.origin}
    late_files = [file for name, file in files.items() if name not in sys.modules and not is_private(name)]
    kept = {file: text_of(name, file).decode(errors="replace") for name, file in files.items() if file.suffix == ".py"}
    own_file = None if cls.__module__ == "__main__" else files.get(cls.__module__)
    try:
        reach = Reach(cls, homes | texts.keys(), cut)
    except Exception as error:
        logger.warning("Something that {} uses can't be read ({!r}), so no work is reused.", cls.__name__, error)
        return Code(uuid.uuid4().hex, {"temperature"}, late_files, kept, own_file)
    folder = str(files[cls.__module__].parent) if cls.__module__ in files else ""
    values = [word.replace(folder, "") for word in reach.words]  # A project may be moved.
    libraries = {name.partition(".")[0] for name in sources.keys() - texts.keys()} | _LIBRARIES_OF_THE_CORE
    digest = digest_of(_core_digest(), {name: _version_of(name) for name in libraries}, sorted(texts.values()), values)
    return Code(digest, reach.mentions, late_files, kept, own_file)


def training_code_of(cls: type, own_packages: Collection[str], *, of_later_sessions: bool = False) -> Code:
    """Return the part of a class's code that the base session's network and its features depend on.

    That leaves out any head, and also `train_session` unless the later sessions' networks are meant.
    """
    cut = _HEAD_HOOKS if of_later_sessions else _HEAD_HOOKS | {"train_session"}
    trainer = next((one for one in cls.__mro__ if issubclass(one, Trainer) and not issubclass(one, Classifier)), cls)
    code = code_of(trainer, own_packages, cut)
    heads = [one for one in cls.__mro__ if one not in trainer.__mro__]
    added = {name for head in heads for name in vars(head) if name[:2] != "__" or name == "__attrs_post_init__"}
    if (added - cut - vars(Classifier).keys() - _ANY_HEAD_MAY_SET) & {*dir(trainer), *_TRAINING_HOOKS, *code.mentions}:
        code = code_of(cls, own_packages, cut)  # The class takes part in its parent's training.
    return code if code.mentions.isdisjoint(cut) else code_of(cls, own_packages)


@functools.cache
def _core_digest() -> str:
    core = Path(__file__).parent.parent
    files = [file for file in core.rglob("*.py") if set(file.relative_to(core).parts).isdisjoint(_NOT_COMPUTING)]
    return digest_of(sorted(map(read_code, files)))


@functools.cache
def _version_of(library: str) -> list[str]:
    """The builds of one version of torch, such as `+cpu`, count as one."""
    return [found.version.partition("+")[0] for found in metadata.distributions(name=library)][:1]
