"""The flags that several commands share. Those of the settings are made from their declarations in `Settings`."""

import functools
import inspect
import typing
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from .._common.errors import FscilError
from .._common.settings import SETTINGS, metavar_of

Command = Callable[..., None]


def flag_of(setting: str) -> Any:
    """Return the Typer option of a setting."""
    declared = SETTINGS[setting]
    metavar = metavar_of(setting)
    if typing.get_origin(declared.type) is Literal:
        metavar = "|".join(typing.get_args(declared.type))
    return typer.Option("--" + setting.replace("_", "-"), metavar=metavar, help=declared.help)


# These are for commands that take only a few settings. None means that a flag was not given.
Plugins = Annotated[str | None, flag_of("plugins")]
Preset = Annotated[str | None, flag_of("preset")]
Root = Annotated[Path | None, flag_of("root")]
IndexList = Annotated[Path | None, flag_of("index_list")]
Set = Annotated[list[str] | None, flag_of("set")]
Device = Annotated[str | None, flag_of("device")]
Precision = Annotated[str | None, flag_of("precision")]
SkipDamaged = Annotated[bool, flag_of("skip_damaged")]
LabelColumn = Annotated[str | None, flag_of("label_column")]
Photos = Annotated[Path | None, flag_of("photos")]
KeepNames = Annotated[bool, flag_of("keep_names")]
Fresh = Annotated[bool, flag_of("fresh")]
Force = Annotated[bool, typer.Option("--force", help="Replace files in the way that are of other work, or edited.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def with_settings(names: Sequence[str]) -> Callable[[Command], Command]:
    """Give a command a flag for each of these settings.

    The flags take the place of the command's keyword-only parameter `settings`, which receives a dict of those that the
    user gave. Typer reads a function's signature, so this makes a function with the longer signature.
    """

    def decorate(command: Command) -> Command:
        parameters: list[inspect.Parameter] = []
        for parameter in inspect.signature(command).parameters.values():
            parameters += map(_parameter_of, names) if parameter.name == "settings" else [parameter]

        @functools.wraps(command)
        def with_flags(**arguments: Any) -> None:
            settings = _given_settings({name: arguments.pop(name) for name in names})
            command(settings=settings, **arguments)

        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_flags

    return decorate


def _parameter_of(setting: str) -> inspect.Parameter:
    declared = SETTINGS[setting]
    flag_type: Any = str  # `Settings` converts and checks the text.
    if setting == "set":
        flag_type = list[str]
    elif declared.type is bool:
        flag_type = bool
    annotation = Annotated[flag_type | None, flag_of(setting)]
    return inspect.Parameter(setting, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _given_settings(flags: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in flags.items() if value is not None}
    if "set" in settings:
        settings["set"] = parse_assignments(settings["set"])
    return settings


def parse_assignments(assignments: Iterable[str] | None) -> dict[str, str]:
    """Return the options that `--set` flags give."""
    options = {}
    for assignment in assignments or ():
        key, equals_sign, value = assignment.partition("=")
        if not equals_sign:
            raise FscilError(f"--set {assignment} has no value. Write it as ALIAS.OPTION=VALUE.")
        options[key.strip()] = value
    return options
