"""The command `fscil doctor`."""

import json
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._common.terminal import printable
from . import flags

if TYPE_CHECKING:
    from .._doctor.examination import Check

_LABEL_WIDTH = 22
_LINE_WIDTH = 120


def doctor(
    only: Annotated[list[str] | None, typer.Argument(metavar="[CHECK]...", help="Run only these checks.")] = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    as_json: flags.Json = False,
) -> None:
    """Try every built-in head and trainer on this machine's device, and measure its speed.

    It needs no network and no data, and takes a few minutes. Paste its output into a bug report.
    """
    from .._doctor.examination import Examination

    examination = Examination(device or "auto", precision or "auto", only or ())
    for number, check in enumerate(examination.checks()):
        if not as_json:
            if number == 0:
                _print_machine(examination.machine)
            _print_check(check)
    if as_json:
        print(json.dumps(examination.as_json()))
    else:
        print(f"\nFailed: {' '.join(examination.failures)}" if examination.failures else "\nAll checks passed.")
    if examination.failures:
        raise typer.Exit(1)


def _print_machine(facts: Mapping[str, Any]) -> None:
    for name, fact in facts.items():
        if isinstance(fact, dict):
            fact = " ".join(f"{library}={version or 'absent'}" for library, version in fact.items())
        _print_labelled(name.replace("_", " "), fact or "none")
    print()


def _print_check(check: "Check") -> None:
    _print_labelled(f"{'ok' if check.ok else 'FAILED':<6} {check.name}", check.detail)
    for warning in check.warnings:
        _print_labelled("", f"Warning: {warning}")


def _print_labelled(label: str, text: str) -> None:
    lines = textwrap.wrap(printable(text), _LINE_WIDTH - _LABEL_WIDTH, break_on_hyphens=False)
    print(label.ljust(_LABEL_WIDTH) + ("\n" + " " * _LABEL_WIDTH).join(lines), flush=True)
