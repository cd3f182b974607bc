"""Flags that several commands share. None means that a flag was not given."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from .._errors import FscilError

Plugins = Annotated[str | None, Option(metavar="LIST", help="Comma-separated: NAME, ALIAS=NAME or FILE.py:Class.")]
Preset = Annotated[str | None, Option(metavar="NAME", help="A named composition, in place of --plugins.")]
Dataset = Annotated[str | None, Option(metavar="NAME|FOLDER|FILE", help="The data: a name, images or features.")]
Root = Annotated[Path | None, Option(metavar="DIR", help="Where named data sets lie. Default: in the cache.")]
Protocol = Annotated[
    str | None, Option(metavar="NAME", help="Take a named data set's session sizes, transforms and preset options.")
]
IndexList = Annotated[Path | None, Option(metavar="DIR", help="A folder of session_K.txt lists to follow.")]
Base = Annotated[int | None, Option(metavar="N", help="The number of base classes.")]
Ways = Annotated[int | None, Option(metavar="N", help="New classes in each later session.")]
Shots = Annotated[int | None, Option(metavar="K", help="Training images of each novel class. Default: 5.")]
Sessions = Annotated[int | None, Option(metavar="N", help="Stop after this many later sessions.")]
BaseShots = Annotated[int | None, Option(metavar="K", help="At most this many training images of each base class.")]
Draw = Annotated[str | None, Option(metavar="fixed|random", help="The standard or first shots, or drawn by the seed.")]
ClassOrder = Annotated[str | None, Option(metavar="fixed|random", help="The classes' own order, or one by the seed.")]
Seeds = Annotated[str | None, Option(metavar="0,1,2", help="One run for each. Default: 0.")]
Set = Annotated[list[str] | None, Option("--set", metavar="ALIAS.OPTION=VALUE", help="Set an option. Repeatable.")]
Device = Annotated[str | None, Option(metavar="auto|cpu|cuda", help="auto takes CUDA where there is one.")]
Precision = Annotated[
    str | None, Option(metavar="auto|fp32|bf16|int8", help="Of backbones. auto is fp32 on the CPU and bf16 on CUDA.")
]
SkipDamaged = Annotated[bool, Option("--skip-damaged", help="Leave out and count images that can't be read.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def parse_assignments(assignments: Iterable[str] | None) -> dict[str, str]:
    options = {}
    for assignment in assignments or ():
        key, sign, value = assignment.partition("=")
        if not sign:
            raise FscilError(f"--set {assignment} has no value. Write it as ALIAS.OPTION=VALUE.")
        options[key.strip()] = value
    return options


def given(**flags: object) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}
