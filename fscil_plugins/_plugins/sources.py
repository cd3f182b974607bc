"""Reads the author's files that some modules import at any depth, without running any of them."""

import ast
import contextlib
import functools
import importlib.util
import pkgutil
import sys
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path

from loguru import logger

from .._common.modules import is_library, is_python_or_core, locate
from .plugin import Plugin
from .plugin_files import imported_as, text_of

_NO_REUSE = "Edits there can't be seen, so no work is reused. Change sys.path at the top of the file."
_first_texts: dict[tuple[str, int], tuple[object, bytes]] = {}  # By a module's name and spec, which a reload replaces.


def read_sources(roots: Collection[str], own_packages: Collection[str], cut: frozenset[str]) -> dict[str, str | None]:
    """Return the code of each module that `roots` lead to, without methods named in `cut`. A library has None.

    A package that is only passed on the way to one of its modules doesn't lead on to those of other plugins.
    """
    sources: dict[str, str | None] = {}
    used, passed = list(roots), list[str]()
    while waiting := used or passed:
        name = waiting.pop()
        if name in sources or is_python_or_core(name) or not (spec := locate(name)):
            continue
        sources[name] = None
        if name.partition(".")[0] in own_packages or not is_library(spec):
            file = Path(spec.origin or "")
            code, nodes = _parse(_text_as_imported(name, file), cut)
            imports = list(_imports_in(nodes, name, file))
            waiting += [one for one in imports if waiting is used or not _defines_plugins(one)]
            passed += [name.rpartition(".")[0]] if "." in name else []
            if hidden := _hidden_import(code, nodes, imports):
                logger.warning("{} changes sys.path inside a function to import '{}'. {}", file, hidden, _NO_REUSE)
            sources[name] = uuid.uuid4().hex if hidden else code
    return sources


def _hidden_import(code: str, nodes: list[ast.AST], imports: list[str]) -> str | None:
    """Return an import that can't be found, if a function changes `sys.path` and so may find it later."""
    functions = (ast.unparse(node) for node in nodes if isinstance(node, ast.FunctionDef))
    if "sys.path." not in code or not any("sys.path." in function for function in functions):
        return None
    top_levels = [name.partition(".")[0] for name in imports]
    return next((name for name in top_levels if not is_python_or_core(name) and not locate(name)), None)


def _defines_plugins(name: str) -> bool:
    values = getattr(sys.modules.get(name), "__dict__", {}).values()
    return any(isinstance(value, type) and issubclass(value, Plugin) and value.__module__ == name for value in values)


def _text_as_imported(name: str, file: Path) -> bytes:
    text = text_of(name, file)
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec and _first_texts.setdefault((name, id(spec)), (spec, text))[1] != text:
        logger.warning("{} has changed since Python imported it. The old code runs until you reload it.", file)
        return _first_texts[name, id(spec)][1]
    return text


@functools.cache
def _parse(text: bytes, cut: frozenset[str]) -> tuple[str, list[ast.AST]]:
    """Return the code without its comments and layout, and its nodes. A compiled module is only its bytes."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return text.hex(), []
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef):
            node.body = [statement for statement in node.body if getattr(statement, "name", None) not in cut]
    return ast.unparse(tree), list(ast.walk(tree))


def _imports_in(nodes: list[ast.AST], name: str, file: Path) -> Iterator[str]:
    """Yield all that a module may import. Some of the names, such as `a.b` for `from a import b`, are no modules."""
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    for node in nodes:
        match node:
            case ast.Import(names):
                yield from (imported_as(alias.name, name) for alias in names)
            case ast.ImportFrom(origin, names, level):
                with contextlib.suppress(ImportError):  # The statement would fail too, if it ran.
                    source = importlib.util.resolve_name(imported_as("." * level + (origin or ""), name), package)
                    yield from [source, *(f"{source}.{alias.name}" for alias in names)]
            case ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"):
                yield from _modules_in(file.parent, f"{package}." if package else "")


def _modules_in(folder: Path, prefix: str) -> Iterator[str]:
    for _, name, is_package in pkgutil.iter_modules([str(folder)]):
        yield from [prefix + name, *(_modules_in(folder / name, f"{prefix}{name}.") if is_package else ())]
