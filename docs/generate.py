"""Writes the manual's generated pages from the code. Run it with `make docs`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fscil_plugins
import fscil_registry as registry
from fscil_plugins import hookspecs, sklearn, testing, training
from fscil_plugins._authoring.catalogue import describe_entry
from fscil_plugins._authoring.checks.rules import RULES
from fscil_plugins._common.conversion import as_typed
from fscil_plugins._common.settings import SETTINGS
from fscil_plugins._plugins.kinds import BASE_CLASSES
from fscil_plugins._plugins.member import HOOKS
from fscil_plugins._plugins.plugin import Plugin

NOTICE = "<!-- Generated from the code by `make docs`. -->"

# Signatures show no other types than these.
IMAGE_TYPES = {fscil_plugins.Pixels: "Pixels", fscil_plugins.NormalisedImages: "NormalisedImages"}

# A page is a sequence of Markdown blocks.
Blocks = Iterator[str]
Description = dict[str, Any]


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = []
    for row in [header, ["---"] * len(header), *rows]:
        cells = [cell.replace("|", r"\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def catalogue() -> Blocks:
    yield NOTICE
    yield "# Plugins and options"
    yield "Set an option with `--set ALIAS.OPTION=VALUE`."
    for kind in registry.GROUPS:
        yield from section_of_kind(kind)
    yield "## Settings of a run"
    yield "These are flags of `fscil run`, keys of `[run]`, and arguments of `run`."
    yield table(["Setting", "Meaning"], [[f"`{name}`", setting.help] for name, setting in SETTINGS.items()])


def section_of_kind(kind: str) -> Blocks:
    descriptions = [describe_entry(entry) for entry in registry.entries([kind]) if entry.package == "fscil-plugins"]
    yield f"## {registry.GROUPS[kind].removeprefix('fscil.').capitalize()}"
    yield table(["Name", "Summary"], [[f"`{entry['name']}`", entry["summary"]] for entry in descriptions])
    if kind == "study":
        return  # A study's details are only the path of its file.
    common = common_options(descriptions)
    if common:
        yield f"Most {kind}s have these options, each with these defaults unless it names others:"
        yield option_table(common)
    for description in descriptions:
        blocks = list(details_of(description, common))
        if blocks:
            yield f"### `{description['name']}`"
            yield from blocks


def common_options(descriptions: list[Description]) -> list[Description]:
    """Return the options that several plugins, and more than half of all, have. Each has its most usual default."""
    options = [option for description in descriptions for option in description.get("options", ())]
    variants: dict[tuple[str, str], list[Description]] = {}
    for option in options:
        variants.setdefault(meaning_of(option), []).append(option)
    return [max(same, key=same.count) for same in variants.values() if len(same) > max(1, len(descriptions) / 2)]


def meaning_of(option: Description) -> tuple[str, str]:
    return option["name"], option["help"]


def details_of(description: Description, common: list[Description]) -> Blocks:
    if description["details"]:
        # A preset's lines become a list.
        yield re.sub(r"^On ([^:]*): (.*)", r"- On \1: `\2`", description["details"], flags=re.MULTILINE)
    if description.get("paper"):
        yield f"Source: {description['paper']}."
    differing = [option for option in description.get("options", ()) if option not in common]
    particular = [option for option in differing if meaning_of(option) not in map(meaning_of, common)]
    if defaults := [f"`{one['name']}={as_typed(one['default'])}`" for one in differing if one not in particular]:
        yield f"Its defaults: {', '.join(defaults)}."
    if particular:
        yield option_table(particular)


def option_table(options: list[Description]) -> str:
    rows = []
    for option in options:
        meaning = option["help"]
        if option["type"].startswith("one of"):
            meaning += f" {option['type'].capitalize()}."
        rows.append([f"`{option['name']}`", f"`{as_typed(option['default'])}`", meaning])
    return table(["Option", "Default", "Meaning"], rows)


def reference() -> Blocks:
    for_users = ["run", "Result", "grid", "report", "fit", "load", "Model", "Prediction", "Photo", "Review"]
    for_users += ["undo", "redo", "purge", "FscilError"]
    base_classes = [base_class.__name__ for base_class in BASE_CLASSES.values()] + ["Method"]
    others = sorted(set(fscil_plugins.__all__) - {*for_users, *base_classes, "hookimpl", *IMAGE_TYPES.values()})
    hooks = sorted(HOOKS, key=lambda hook: getattr(hookspecs, hook).__code__.co_firstlineno)
    rules = [[f"`{name}`", rule.statement, rule.remedy] for name, rule in RULES.items()]

    yield NOTICE
    yield "# Hook and Python reference"
    yield prose(fscil_plugins)
    yield "## Running and fitting"
    yield from entries(fscil_plugins, for_users)
    yield "## Hooks"
    yield prose(hookspecs)
    yield from entries(hookspecs, hooks)
    yield "## Base classes"
    yield prose(Plugin)
    yield from members_of(Plugin)
    yield from entries(fscil_plugins, base_classes)
    yield "## Records and helpers"
    yield "`hookimpl` is pluggy's marker for the hooks above."
    yield (
        "`Pixels` and `NormalisedImages` are two names for a tensor of images `[N, 3, H, W]`. `Pixels` have values "
        "from 0 to 1, and a network takes `NormalisedImages`. Each signature says which it means."
    )
    yield from entries(fscil_plugins, others)
    yield "## `fscil_plugins.training`"
    yield prose(training)
    yield from entries(training, training.__all__)
    yield "## `fscil_plugins.sklearn`"
    yield from entries(sklearn, sklearn.__all__)
    yield "## `fscil_plugins.testing`"
    yield from entries(testing, ["checks_for", "check_plugin"])
    yield table(["Check", "Rule", "Remedy"], rules)


def entries(module: object, names: list[str]) -> Blocks:
    for name in names:
        value = getattr(module, name)
        yield f"### `{name if inspect.isclass(value) else signature(name, value)}`"
        yield prose(value)
        if inspect.isclass(value):
            yield from members_of(value)


def members_of(cls: type) -> Blocks:
    """Yield a paragraph for each public method and property that has a docstring."""
    for name, member in vars(cls).items():
        if name.startswith("_") or not member.__doc__:
            continue
        if isinstance(member, property):
            yield f"**`{cls.__name__}.{name}`**: {prose(member)}"
        elif inspect.isfunction(member):
            yield f"**`{cls.__name__}.{signature(name, member)}`**: {prose(member)}"


def signature(name: str, function: Any) -> str:
    full = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=image_type(parameter.annotation))
        for parameter in full.parameters.values()
        if parameter.name != "self"
    ]
    text = str(inspect.Signature(parameters, return_annotation=image_type(full.return_annotation)))
    return name + re.sub(r"(: | -> )'([\w\[\]]+)'", r"\1\2", text)


def image_type(annotation: Any) -> Any:
    """Return the name of a type of images, or of a list or an iterator of them, and else no annotation."""
    for alias, name in IMAGE_TYPES.items():
        spellings = {name: alias, f"list[{name}]": list[alias], f"Iterator[{name}]": Iterator[alias]}
        for text, known in spellings.items():
            if annotation == known:
                return text
    return inspect.Parameter.empty


def prose(documented: object) -> str:
    """Return a docstring as Markdown, in which its arguments and attributes become a list."""
    text = re.sub(r"^(Args|Attributes):\n", "", inspect.cleandoc(documented.__doc__ or ""), flags=re.MULTILINE)
    return re.sub(r"^    ([\w*]+): ", r"- `\1`: ", text, flags=re.MULTILINE)


def pages() -> dict[Path, str]:
    """Return the text that each generated page should have."""
    folder = Path(__file__).parent
    blocks = {folder / "catalogue.md": catalogue(), folder / "reference.md": reference()}
    return {path: "\n\n".join(page) + "\n" for path, page in blocks.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
