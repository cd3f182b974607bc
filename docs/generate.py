"""Writes the manual's generated pages from the code. Run it with `make docs`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import fscil_plugins
import fscil_registry as registry
from fscil_plugins import hookspecs, testing
from fscil_plugins._catalogue import describe, typed
from fscil_plugins._member import HOOKS
from fscil_plugins._options import options_of
from fscil_plugins._plugin import KINDS, Plugin
from fscil_plugins._settings import Settings

NOTICE = "<!-- Generated from the code by `make docs`. -->"


def table(header: list[str], rows: list[list[str]]) -> str:
    cells = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in cells)


def option_table(options: list[dict]) -> str:
    rows = [[f"`{o['name']}`", f"`{typed(o['default'])}`", o["help"] + choices(o["type"])] for o in options]
    return table(["Option", "Default", "Meaning"], rows)


def choices(kind: str) -> str:
    return f" {kind.capitalize()}." if kind.startswith("one of") else ""


def catalogue() -> Iterator[str]:
    yield from (NOTICE, "# Plugins and options", "Set an option with `--set ALIAS.OPTION=VALUE`.")
    for kind in registry.GROUPS:
        entries = [describe(entry) for entry in registry.entries([kind]) if entry.package == "fscil-plugins"]
        yield f"## {registry.GROUPS[kind].removeprefix('fscil.').capitalize()}"
        yield table(["Name", "Summary"], [[f"`{entry['name']}`", entry["summary"]] for entry in entries])
        # An option is listed once for its kind where most plugins have it with the same default.
        options = [option for entry in entries for option in entry.get("options", ())]
        common = [
            o for i, o in enumerate(options) if options.count(o) > max(1, len(entries) / 2) and o not in options[:i]
        ]
        if common:
            yield from (f"Options of most {kind}s, unless a table below gives another default:", option_table(common))
        for entry in entries if kind != "study" else ():
            own = [option for option in entry.get("options", ()) if option not in common]
            details = re.sub(r"^On ([^:]*): (.*)", r"- On \1: `\2`", entry["details"], flags=re.MULTILINE)
            parts = [details, entry.get("paper") and f"Source: {entry['paper']}.", own and option_table(own)]
            if any(parts):
                yield from (f"### `{entry['name']}`", *filter(None, parts))
    yield from ("## Settings of a run", "These are flags of `fscil run`, keys of `[run]`, and arguments of `run`.")
    yield table(["Setting", "Meaning"], [[f"`{name}`", option.help] for name, option in options_of(Settings).items()])


def signature(name: str, function: object) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def prose(thing: object) -> str:
    """A docstring as Markdown: its sections become lists."""
    text = re.sub(r"^(Args|Attributes):\n", "", inspect.cleandoc(thing.__doc__ or ""), flags=re.MULTILINE)
    return re.sub(r"^    ([\w*]+): ", r"- `\1`: ", text, flags=re.MULTILINE)


def entry(name: str, thing: object) -> Iterator[str]:
    yield from (f"### `{name if inspect.isclass(thing) else signature(name, thing)}`", prose(thing))
    for member, value in vars(thing).items() if inspect.isclass(thing) else ():
        if (inspect.isfunction(value) or isinstance(value, property)) and value.__doc__ and member[0] != "_":
            shown = member if isinstance(value, property) else signature(member, value)
            yield f"**`{name}.{shown}`**: {prose(value)}"


def reference() -> Iterator[str]:
    public = {name: getattr(fscil_plugins, name) for name in fscil_plugins.__all__}
    using = ["run", "Result", "fit", "load", "Model", "Prediction", "Review", "FscilError"]
    bases = [cls.__name__ for cls in KINDS.values()] + ["Method"]
    yield from (NOTICE, "# Hook and Python reference", prose(fscil_plugins), "## Running and fitting")
    for name in using:
        yield from entry(name, public[name])
    yield from ("## Hooks", prose(hookspecs))
    for hook in sorted(HOOKS, key=lambda hook: getattr(hookspecs, hook).__code__.co_firstlineno):
        yield from entry(hook, getattr(hookspecs, hook))
    yield from ("## Base classes", *list(entry("Plugin", Plugin))[1:])
    for name in bases:
        yield from entry(name, public[name])
    yield from ("## Records and helpers", "`hookimpl` is pluggy's marker for the hooks above.")
    for name in sorted(public.keys() - {*using, *bases, "hookimpl"}):
        yield from entry(name, public[name])
    yield from ("## `fscil_plugins.testing`", *entry("checks_for", testing.checks_for))
    yield from entry("check_plugin", testing.check_plugin)
    yield table(["Check", "Rule", "Remedy"], [[f"`{name}`", *texts] for name, texts in testing._RULES.items()])


def pages() -> dict[Path, str]:
    return {
        Path(__file__).with_name(f"{page.__name__}.md"): "\n\n".join(page()) + "\n" for page in (catalogue, reference)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
