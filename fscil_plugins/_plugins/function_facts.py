"""Reads from a function's code which names it reads, and which it changes."""

import ast
import contextlib
import dis
import functools
import inspect
import textwrap
from collections.abc import Iterator
from types import CodeType

import attrs

# The methods that change a list, a set or a dict in place.
_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "discard", "clear"}


@attrs.frozen
class FunctionFacts:
    """What a function does with names. The functions that are nested in it count too.

    Attributes:
        globals_read: the global variables that it reads, in order.
        attributes_read: the attributes that it reads, and its strings, since `getattr` takes those.
        variables_changed: the variables that it assigns, or whose content it changes.
        attributes_changed: the same for attributes.
    """

    globals_read: tuple[str, ...]
    attributes_read: frozenset[str]
    variables_changed: frozenset[str]
    attributes_changed: frozenset[str]


@functools.cache
def facts_of(code: CodeType) -> FunctionFacts:
    instructions = list(_instructions_of(code))
    globals_read = {step.argval for step in instructions if step.opname == "LOAD_GLOBAL"}
    attribute_loads = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST")
    loaded = {step.argval for step in instructions if step.opname in attribute_loads and isinstance(step.argval, str)}
    variables = {step.argval for step in instructions if step.opname == "STORE_GLOBAL"}
    attributes = set()
    for target in _changed_expressions(code):
        while isinstance(target, ast.Attribute | ast.Subscript):
            if isinstance(target, ast.Attribute):
                attributes.add(target.attr)
            target = target.value
        if isinstance(target, ast.Name) and target.id in (*globals_read, *code.co_freevars):
            variables.add(target.id)
    return FunctionFacts(tuple(sorted(globals_read)), frozenset(loaded), frozenset(variables), frozenset(attributes))


def _instructions_of(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions_of(constant)


def _changed_expressions(code: CodeType) -> Iterator[ast.expr]:
    """Yield what the code assigns to, or changes by a method. There is nothing if its source can't be had."""
    with contextlib.suppress(OSError, SyntaxError):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(code)))):
            match node:
                case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                    yield node
                case ast.Call(func=ast.Attribute(value=receiver, attr=method)) if method in _MUTATORS:
                    yield receiver
