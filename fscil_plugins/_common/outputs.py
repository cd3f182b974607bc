"""Writes a command's files so that they replace only its own earlier output, and appear together or not at all."""

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import attrs

from .digests import file_digest
from .errors import FscilError, listing
from .files import check_writable, files_under, naming_write_errors, write_text
from .scratch import scratch_folder

# For each file that fscil wrote in a folder, this one has the work that it is of, and the digests that it may have.
LIST_OF_OUTPUTS = ".fscil-outputs.json"


@attrs.frozen
class Outputs:
    """The files of one piece of work in a folder. Their names are relative to it, with forward slashes.

    Attributes:
        work: words or a digest for that work. The files of other work are in its way.
        force: whether to replace what is in the way. A model file is never replaced.
        find_unlisted: names the files in a folder that a release wrote which kept no list.
    """

    folder: Path
    work: str
    force: bool = False
    find_unlisted: Callable[[Path], Iterable[str]] = lambda folder: ()

    def check(self, names: Iterable[str]) -> None:
        """Refuse names that are taken or can't be written, so that no work is done for them."""
        names = list(names)
        check_writable(*(self.folder / name for name in names))
        self._refuse_what_is_in_the_way(names, self._own_among(names, self._listed()))

    def write(self, texts: Mapping[str, str], outdated: Iterable[str] = ()) -> None:
        with self.writing(outdated) as scratch:
            for name, text in texts.items():
                write_text(scratch / name, text)

    @contextlib.contextmanager
    def writing(self, outdated: Iterable[str] = ()) -> Iterator[Path]:
        """Yield an empty folder, whose files move in if the block succeeds. Own files among `outdated` then go."""
        with naming_write_errors(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            with scratch_folder(self.folder) as scratch:
                yield scratch
                self._commit({file.relative_to(scratch).as_posix(): file for file in files_under(scratch)}, outdated)

    def _commit(self, new_files: Mapping[str, Path], outdated: Iterable[str]) -> None:
        listed = self._listed()
        own = self._own_among({*new_files, *outdated}, listed)
        self._refuse_what_is_in_the_way(new_files, own)
        removed = sorted(own.keys() - new_files.keys())
        # The list comes first and has both versions of each file, so that it holds wherever a kill strikes.
        for name, file in new_files.items():
            listed[name] = [self.work, file_digest(file)]
            if name in own:
                listed[name].append(own[name])
        write_text(self.folder / LIST_OF_OUTPUTS, json.dumps(listed, indent=1, sort_keys=True))
        for name in removed:
            (self.folder / name).unlink()
        # In this order, session_1.txt comes last. Without it, the other index lists can't pass for whole.
        for name, file in reversed(list(new_files.items())):
            target = Path(os.path.realpath(self.folder / name))
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.exists():
                shutil.copymode(target, file)
            shutil.move(file, target)

    def _listed(self) -> dict[str, list[str]]:
        with contextlib.suppress(ValueError, TypeError):  # Of a damaged list nothing is known, so nothing is replaced.
            if (self.folder / LIST_OF_OUTPUTS).is_file():
                return dict(json.loads((self.folder / LIST_OF_OUTPUTS).read_bytes()))
            return {name: [self.work, file_digest(self.folder / name)] for name in self.find_unlisted(self.folder)}
        return {}

    def _own_among(self, names: Iterable[str], listed: Mapping[str, list[str]]) -> dict[str, str]:
        """Return the digests of those files that this work wrote and nobody has edited since."""
        own = {}
        for name in names:
            work, *digests = listed.get(name) or [""]
            file = self.folder / name
            if work == self.work and file.is_file() and (digest := file_digest(file)) in digests:
                own[name] = digest
        return own

    def _refuse_what_is_in_the_way(self, names: Iterable[str], own: Mapping[str, str]) -> None:
        existing = [name for name in names if (self.folder / name).exists()]
        taken = [self.folder / name for name in existing if name not in own]
        if models := [file for file in taken if is_model_file(file)]:
            raise FscilError(f"{models[0]} is a model file, which nothing could bring back. Choose another name.")
        if taken and not self.force:
            raise FscilError(
                f"These files are in the way, since they are of other work or were edited: {listing(taken)}. Choose "
                "another place, or replace them with --force."
            )


def is_model_file(path: Path) -> bool:
    from .tensors import metadata_of  # It imports torch, which a report doesn't need.

    return {"model", "format"} <= metadata_of(path).keys()


@attrs.frozen
class OutputFile:
    """One file of some work, such as an export, as `Outputs` treats it."""

    path: Path
    work: str
    force: bool = False

    def check(self) -> None:
        Outputs(self.path.parent, self.work, self.force).check([self.path.name])

    @contextlib.contextmanager
    def writing(self) -> Iterator[Path]:
        with naming_write_errors(self.path), Outputs(self.path.parent, self.work, self.force).writing() as scratch:
            yield scratch / self.path.name
