"""`run`, for Python and for the command line."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._benchmark import run_job
from ._composition import Plugins
from ._config import read_config
from ._data.memory import train_and_test
from ._files import write_text
from ._job import Preparer, composition_of
from ._result import Result
from ._settings import Settings, overlay, setting_name
from ._terminal import csv_text


def run(
    plugins: Plugins | None = None,
    *,
    dataset: str | os.PathLike[str] | tuple[Any, Any] | None = None,
    options: Mapping[str, object] | None = None,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Result:
    """Run a benchmark, as `fscil run` does.

    Args:
        plugins: a comma-separated string, or a list of names, plugin classes and plugin objects.
        dataset: a name, a folder, a features file, or a pair `(train, test)` of anything that `fit` takes.
        options: plugins' options, by `ALIAS.OPTION`.
        config: a TOML file of settings, which yields to the arguments.
        out: a folder for `result.json`, `predictions.csv` and the report.
        **settings: any other setting of `fscil run`, such as `preset`, `base`, `ways`, `shots` or `seeds`.
    """
    data = train_and_test(*dataset) if isinstance(dataset, tuple) else None
    given = {"plugins": plugins, "dataset": "in memory" if data else dataset, "set": options, **settings}
    given = {setting_name(key): value for key, value in given.items() if value is not None}
    stored = read_config(Path(config)) if config else {}
    if stored and given.keys() & {"plugins", "preset"} and stored.keys() & {"plugins", "preset"}:
        # The file's composition is displaced, and with it the options of plugins that are gone.
        members = composition_of(Settings(**overlay(stored, given)), images=True, strict=False).members
        aliases = {member.alias for member in members}
        stored["set"] = {key: value for key, value in stored["set"].items() if key.rpartition(".")[0] in aliases}
    job = Preparer().prepare(Settings(**overlay(stored, given)), data=data)
    if out:
        Path(out).mkdir(parents=True, exist_ok=True)
    result, outcomes = run_job(job)
    if out:
        from ._report.build import write_report

        write_text(Path(out, "result.json"), json.dumps(result))
        rows = [(outcome.run["seed"], *row) for outcome in outcomes for row in outcome.predictions]
        write_text(Path(out, "predictions.csv"), csv_text([("seed", "item", "class", "predicted"), *rows]))
        write_report(Path(out), result)
    return result
