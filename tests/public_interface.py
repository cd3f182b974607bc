"""Lists what programs may rely on: the public names with their signatures, the commands, and the plugins' options."""

import inspect

import attrs
import typer.main

import fscil_plugins
import fscil_registry as registry
from fscil_plugins import hookspecs, testing, training
from fscil_plugins._cli import app


def parameters_of(function):
    """Each parameter as it would be written, without its annotation. A `*` stands before the keyword-only ones."""
    parameters = inspect.signature(function).parameters.values()
    written = []
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in written:
            written.append("*")
        written.append(str(parameter.replace(annotation=parameter.empty)))
    return written


def members_of(cls):
    """The constructor, methods and attributes of a class, without those that come from Python's own classes."""
    members = {}
    for parent in reversed(cls.__mro__):
        if not parent.__module__.startswith("fscil_plugins"):
            continue
        for name, value in vars(parent).items():
            if name.startswith("_") and name not in ("__init__", "__len__"):
                continue
            members[name] = parameters_of(value) if inspect.isfunction(value) else []
    return members


def python_names():
    names = {}
    for module in (fscil_plugins, hookspecs, testing, training):
        for name in module.__all__:
            value = getattr(module, name)
            full_name = f"{module.__name__}.{name}"
            names[full_name] = parameters_of(value) if inspect.isfunction(value) else []
            if inspect.isclass(value):
                for member, parameters in members_of(value).items():
                    names[f"{full_name}.{member}"] = parameters
    return names


def commands(command=None, words="fscil"):
    """Each command's flags and arguments. A flag that takes a value ends in `=`."""
    command = command or typer.main.get_command(app)
    written = []
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            written.append("ARGUMENT")
        else:
            written += [flag if parameter.is_flag else f"{flag}=" for flag in parameter.opts]
    found = {words: sorted(written)}
    for name, subcommand in getattr(command, "commands", {}).items():
        found |= commands(subcommand, f"{words} {name}")
    return found


def built_in_plugins():
    """Each built-in's options, by its kind and name."""
    found = {}
    for entry in registry.entries():
        if entry.package == "fscil-plugins":
            value = entry.load()
            fields = attrs.fields(value) if inspect.isclass(value) else ()
            found[f"{entry.kind} {entry.name}"] = sorted(field.name for field in fields if field.init)
    return found
