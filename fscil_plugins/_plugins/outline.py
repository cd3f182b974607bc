"""Reads from a module's text what it imports and mentions, without running it."""

import ast
import contextlib
import functools
from collections.abc import Iterator, Sequence

import attrs

# Code that mentions one of these may import modules that no import statement names.
_DYNAMIC_IMPORTERS = {"import_module", "__import__", "spec_from_file_location", "run_path", "run_module"}


@attrs.frozen
class Import:
    """An import statement.

    Attributes:
        module: "a.b" for `import a.b`, and "..a" for `from ..a import b`.
        names: what it takes from that module, such as ("b",).
        is_at_top: whether it runs when its module is imported, and not in a function or only for type checkers.
        follows_change_of_path: whether it is in a function that mentions `sys.path`.
    """

    module: str
    names: tuple[str, ...]
    is_at_top: bool
    follows_change_of_path: bool


@attrs.frozen
class Piece:
    """Some top-level statements of a module.

    Attributes:
        text: their lines.
        imports: their import statements, at any depth.
        names: the variables that they mention.
        attributes: the attributes that they mention, and their strings, since `getattr` takes those.
    """

    text: bytes
    imports: tuple[Import, ...]
    names: frozenset[str]
    attributes: frozenset[str]

    @property
    def imports_dynamically(self) -> bool:
        return not _DYNAMIC_IMPORTERS.isdisjoint(self.names | self.attributes)


@attrs.frozen
class Outline:
    """A module's text, divided into some of its classes and the rest."""

    classes: dict[str, Piece]
    rest: Piece


@functools.cache
def outline_of(text: bytes, class_names: frozenset[str]) -> Outline:
    """Set the top-level classes of these names apart from the rest. A file that isn't Python is all rest.

    A class stays with the rest if it is defined twice, or if it has a decorator, which may register it somewhere.
    """
    statements: list[ast.stmt] = []
    with contextlib.suppress(SyntaxError, ValueError):
        statements = ast.parse(text).body
    lines = text.splitlines(keepends=True)
    definitions = [statement.name for statement in statements if isinstance(statement, ast.ClassDef)]
    separable = {name for name in class_names if definitions.count(name) == 1}

    classes = {}
    other_statements = []
    other_texts = []
    start_of_rest = 0
    for statement in statements:
        if not isinstance(statement, ast.ClassDef) or statement.name not in separable or statement.decorator_list:
            other_statements.append(statement)
            continue
        start = statement.lineno - 1
        end = statement.end_lineno or start
        classes[statement.name] = _piece(b"".join(lines[start:end]), [statement])
        other_texts.append(b"".join(lines[start_of_rest:start]).strip())
        start_of_rest = end
    other_texts.append(b"".join(lines[start_of_rest:]).strip())
    return Outline(classes, _piece(b"\n".join(filter(None, other_texts)), other_statements))


def _piece(text: bytes, statements: Sequence[ast.stmt]) -> Piece:
    names = set()
    attributes = set()
    for statement in statements:
        for node in ast.walk(statement):
            match node:
                case ast.Name(id=name) | ast.alias(name=name, asname=str()):
                    names.add(name)
                case ast.Attribute(attr=attribute) | ast.Constant(value=str(attribute)):
                    attributes.add(attribute)
    imports = [found for statement in statements for found in _imports_in(statement)]
    return Piece(text, tuple(imports), frozenset(names), frozenset(attributes))


def _imports_in(node: ast.AST, is_at_top: bool = True, follows_change_of_path: bool = False) -> Iterator[Import]:
    match node:
        case ast.Import():
            for alias in node.names:
                yield Import(alias.name, (), is_at_top, follows_change_of_path)
        case ast.ImportFrom():
            module = "." * node.level + (node.module or "")
            yield Import(module, tuple(alias.name for alias in node.names), is_at_top, follows_change_of_path)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            is_at_top = False
            follows_change_of_path = any(map(_is_sys_path, ast.walk(node)))
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            is_at_top = False
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):  # No expression holds a statement.
            yield from _imports_in(child, is_at_top, follows_change_of_path)


def _is_sys_path(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "path" and getattr(node.value, "id", None) == "sys"
