"""Digests a plugin's code: the module of its class, and those of its author's modules that this imports at any depth.

The values that the code reads from their variables count too. Libraries and the core don't count. Nor do the other
plugins that merely share a file or a package with it, so that editing a classifier costs its backbone nothing.
"""

import importlib.util
import pkgutil
import sys
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path

import attrs
from loguru import logger

from .._common.cache import CORE_REVISION
from .._common.digests import digest_of
from .late_imports import LateImports
from .live_code import Reach, live_version
from .outline import Import, Outline, Piece, outline_of
from .plugin import Plugin
from .plugin_files import imported_as, without_private_package
from .sources import Module, is_python_or_core, locate, source_of


@attrs.frozen
class Code:
    """A plugin class's code.

    Attributes:
        digest: it changes whenever the code does.
        attributes: the attributes that it mentions, or None if its text isn't known.
        late_imports: those of its modules that aren't imported yet.
    """

    digest: str
    attributes: frozenset[str] | None = attrs.field(repr=False)
    late_imports: LateImports = attrs.field(repr=False)

    def may_read(self, attribute: str) -> bool:
        """Say whether the code may read an attribute of this name, of any object."""
        return self.attributes is None or attribute in self.attributes


@attrs.frozen
class Loading:
    """How a class was reached, if that was by an entry point or by `FILE.py:Class`.

    Attributes:
        module: the module that the user named.
        own_packages: the top-level modules that were installed together with it.
        just_imported: the modules that loading it has imported.
    """

    module: str
    own_packages: Collection[str] = ()
    just_imported: Collection[str] = ()


def code_of(cls: type[Plugin], loading: Loading | None = None) -> Code:
    ancestry = [parent for parent in cls.__mro__ if issubclass(parent, Plugin) and not _is_in_core(parent)]
    walk = _Walk(ancestry, loading or Loading(cls.__module__))
    reach = Reach(cls, walk.own_modules())
    digest = digest_of(CORE_REVISION, cls.__qualname__, walk.texts(), reach.values)
    if loading is None and not all(map(_is_defined_by_a_file, ancestry)):
        return Code(digest_of(digest, live_version(cls, reach)), None, walk.late_imports)
    attributes = frozenset(name for piece in walk.pieces.values() for name in piece.attributes)
    return Code(digest, attributes, walk.late_imports)


def _is_in_core(cls: type) -> bool:
    return cls.__module__.startswith("fscil_plugins.")


def _is_defined_by_a_file(cls: type) -> bool:
    """This is false for a class from a notebook or from a function, and for one that a reload has replaced."""
    module = sys.modules.get(cls.__module__)
    file = getattr(module, "__file__", None)
    return bool(file and Path(file).is_file()) and getattr(module, cls.__qualname__, None) is cls


def _plugins_in(module_name: str) -> frozenset[str]:
    """Return the names of the plugin classes that a loaded module defines."""
    values = getattr(sys.modules.get(module_name), "__dict__", {})
    return frozenset(
        name
        for name, value in values.items()
        if isinstance(value, type) and issubclass(value, Plugin) and value.__module__ == module_name
    )


class _Walk:
    """Collects the code that some classes depend on.

    A module is either used, or only passed on the way to another, as a package's `__init__.py` often is. The text of
    both counts, but a module that is only passed doesn't lead on to the modules of other plugins.

    Attributes:
        pieces: the code so far, by its module and its class. The class is "" for the rest of the module.
        late_imports: those of its modules that aren't imported yet.
    """

    def __init__(self, classes: list[type[Plugin]], loading: Loading) -> None:
        self.pieces: dict[tuple[str, str], Piece] = {}
        self.late_imports: dict[str, tuple[Path, bytes]] = {}
        self._loading = loading
        self._homes = {cls.__module__ for cls in classes} | {loading.module}
        self._own_packages = {name.partition(".")[0] for name in self._homes} | set(loading.own_packages)
        self._outlines: dict[Module, Outline] = {}
        self._doubts: list[str] = []
        self._visits: set[tuple[str, bool]] = set()
        self._waiting = [(loading.module, False), *((cls.__module__, True) for cls in classes)]
        self._mentioned = {cls.__name__ for cls in classes}
        while self._waiting:
            self._visit(*self._waiting.pop())
            if not self._waiting:
                self._add_mentioned_classes()

    def texts(self) -> list[object]:
        """Return the code in an order and a form that are the same in every process."""
        named = [(without_private_package(module), name, piece.text) for (module, name), piece in self.pieces.items()]
        return [sorted(entry for entry in named if entry[2]), sorted(filter(None, self._doubts))]

    def own_modules(self) -> set[str]:
        return self._homes | {module.name for module in self._outlines}

    def _visit(self, name: str, is_used: bool) -> None:
        if (name, is_used) in self._visits:
            return
        self._visits.add((name, is_used))
        module = self._own_module(name)
        if module is None:
            return
        if parent := name.rpartition(".")[0]:
            self._waiting.append((parent, False))
        if module not in self._outlines:
            source = source_of(module, self._loading.just_imported)
            self._doubts.append(source.doubt)
            if module.file and name not in sys.modules:
                self.late_imports[name] = (module.file, source.text)
            self._outlines[module] = outline_of(source.text, _plugins_in(name) if name in self._homes else frozenset())
        self._add(module, "", self._outlines[module].rest, is_used)

    def _own_module(self, name: str) -> Module | None:
        is_own_package = name.partition(".")[0] in self._own_packages
        if name not in self._homes and is_python_or_core(name):
            return None
        module = locate(name)
        return module if module and (is_own_package or not module.is_library) else None

    def _add_mentioned_classes(self) -> None:
        """Add the plugin classes that the code mentions. Each may mention further ones."""
        count = 0
        while count < len(self.pieces):
            count = len(self.pieces)
            for module, outline in self._outlines.items():
                for name, piece in outline.classes.items():
                    if name in self._mentioned and (module.name, name) not in self.pieces:
                        self._add(module, name, piece, is_used=True)

    def _add(self, module: Module, class_name: str, piece: Piece, is_used: bool) -> None:
        self.pieces[module.name, class_name] = piece
        self._mentioned |= piece.names | piece.attributes
        for statement in piece.imports:
            if is_used and statement.follows_change_of_path:
                self._doubt_if_not_found(statement, module)
            for name, uses_it in _targets_of(statement, module):
                if is_used or (statement.is_at_top and not _plugins_in(name)):
                    self._waiting.append((name, uses_it))
        if is_used and piece.imports_dynamically:
            self._waiting += [(name, True) for name in _dynamic_targets_of(piece, module)]

    def _doubt_if_not_found(self, statement: Import, importer: Module) -> None:
        name = imported_as(statement.module, importer.name)
        if not name.startswith(".") and not is_python_or_core(name) and locate(name) is None:
            self._doubts.append(uuid.uuid4().hex)
            logger.warning(
                "{} changes sys.path inside a function to import '{}'. Edits there can't be seen, so no work is "
                "reused. Change sys.path at the top of the file.",
                importer.file,
                name,
            )


def _targets_of(statement: Import, importer: Module) -> Iterator[tuple[str, bool]]:
    """Yield the modules that a statement imports, each with whether it is used and not only passed."""
    if not statement.module.startswith("."):
        name = imported_as(statement.module, importer.name)
    else:
        try:
            name = importlib.util.resolve_name(statement.module, importer.package)
        except ImportError:
            return  # The statement would fail too, if it ran.
    if is_python_or_core(name):
        return
    submodules = [f"{name}.{taken}" for taken in statement.names if locate(f"{name}.{taken}")]
    yield name, not statement.names or len(submodules) < len(statement.names)
    if statement.names == ("*",) and (package := locate(name)):  # Its `__all__` may name any of its modules.
        submodules = [found.name for found in pkgutil.iter_modules(package.folders, f"{name}.")]
    for submodule in submodules:
        yield submodule, True


def _dynamic_targets_of(piece: Piece, importer: Module) -> Iterator[str]:
    """Yield what `import_module` and its like may reach: any module that a string names, and all neighbours."""
    for text in piece.attributes:
        if all(part.isidentifier() for part in text.split(".")):
            yield imported_as(text, importer.name)
    if importer.file:
        yield from _modules_under(importer.file.parent, f"{importer.package}." if importer.package else "")


def _modules_under(folder: Path, prefix: str) -> Iterator[str]:
    for found in pkgutil.iter_modules([str(folder)]):
        yield prefix + found.name
        if found.ispkg:
            yield from _modules_under(folder / found.name, f"{prefix}{found.name}.")
