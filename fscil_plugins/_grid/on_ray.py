"""Runs a grid's tasks on Ray, which does all the scheduling and retrying."""

import contextlib
import functools
import importlib.util
import os
import site
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from .._errors import FscilError
from .._files import cache_folder, environment
from .._job import Preparer
from .._settings import Settings
from .cells import Cell
from .tasks import Answer, Finished, cause_of, run_task

_RETRIES = 3


@functools.lru_cache(maxsize=1)
def _preparer(grid: str) -> Preparer:
    """A worker loads data once for all the tasks of one grid."""
    return Preparer()


def _work(cells: Sequence[Settings], grid: str, variables: Mapping[str, str], threads: int) -> list[Answer]:
    os.environ.update(variables)
    torch.set_num_threads(threads)
    return run_task([_preparer(grid).prepare(settings) for settings in cells])


def check_ray() -> None:
    if not importlib.util.find_spec("ray"):
        raise FscilError("--executor ray needs the extra `ray`: pip install ray")


@contextlib.contextmanager
def _connected(address: str, **arguments: object) -> Iterator[Any]:
    import ray

    try:
        ray.init(address, log_to_driver=False, **arguments)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise FscilError(f"Could not start or reach Ray: {error}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


@contextlib.contextmanager
def private_ray() -> Iterator[Any]:
    """Ray on this machine's loopback address, with no dashboard and no traffic to the outside.

    Even with usage statistics off, Ray asks the cloud providers' metadata addresses where it is running, unless it
    finds a cluster file in the home folder. So it starts with a scratch home that has an empty one.
    """
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # Despite its name, the last variable keeps Ray on loopback on Linux too.
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        with (
            environment(HOME=home, USERPROFILE=home, PYTHONUSERBASE=site.getuserbase(), **quiet),
            _connected("local", include_dashboard=False) as ray,
        ):
            yield ray


def run_on_ray(tasks: Sequence[Sequence[Cell]], address: str | None) -> Finished:
    """A task gets a GPU where there are any. On CPUs it gets this process's number of threads, since sums in floating
    point depend on how they are divided."""
    variables = {"FSCIL_CACHE": str(cache_folder().resolve())}
    variables |= {} if address else dict.fromkeys(("HOME", "USERPROFILE"), str(Path.home()))
    with _connected(address) if address else private_ray() as ray:
        largest_node = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
        threads, gpus = max(1, int(min(torch.get_num_threads(), largest_node))), ray.cluster_resources().get("GPU")
        remote, pending = ray.remote(max_retries=_RETRIES)(_work), {}
        for task in tasks:
            settings = [cell.job.settings for cell in task]
            on_gpu = gpus and settings[0].device != "cpu" and settings[0].precision != "int8"
            resources = {"num_gpus": 1, "num_cpus": 1} if on_gpu else {"num_cpus": threads}
            grid = ray.get_runtime_context().get_job_id()
            pending[remote.options(**resources).remote(settings, grid, variables, threads)] = task
        while pending:
            (done,), _ = ray.wait(list(pending))
            task = pending.pop(done)
            try:
                yield task, ray.get(done)
            except ray.exceptions.RayError as error:
                yield task, [cause_of(getattr(error, "cause", None) or error)] * len(task)
