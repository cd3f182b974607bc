"""Runs a grid's tasks on Ray, which does all the scheduling and retrying."""

import contextlib
import functools
import os
import secrets
import site
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import joblib
import torch
from loguru import logger

from .._benchmark.job import prepare
from .._benchmark.shared_work import SharedWork
from .._common.environment import cache_folder, environment
from .._common.errors import FscilError
from .._common.scratch import scratch_folder
from .._common.settings import Settings
from .._engine.cards import obstacle_to_cuda
from .._plugins.selection import GivenClasses
from .._results.result import Result
from .cells import Task
from .tasks import EndedCells, Failure, run_in_turn

_RETRIES = 3

# Ray remembers its first token for the rest of a process. One that it made itself would be lost with the scratch home
# of `private_ray`, and a second start would fail.
_TOKEN = secrets.token_hex()


def run_on_ray(tasks: Sequence[Task], address: str | None, fresh_token: str, given_classes: GivenClasses) -> EndedCells:
    """Run tasks on the cluster at `address`, or on a Ray of their own on this machine."""
    variables = _variables_for_workers(on_this_machine=not address)
    with _connected(address) if address else private_ray() as ray:
        threads = _threads_per_task(ray)
        resources = ray.cluster_resources()
        # Ray counts a Mac's GPU too, and a card that torch can't use. Tasks on the CPU would then queue for it.
        gpus = resources.get("GPU", 0) if address or not obstacle_to_cuda() else 0
        needs_gpu = [bool(gpus) and _can_use_gpu(task) for task in tasks]
        cores = resources.get("CPU", 0)
        logger.info(
            "Ray has {:g} cores and {:g} GPUs. {} of {} tasks get a GPU", cores, gpus, sum(needs_gpu), len(tasks)
        )
        on_cpu = ray.remote(num_cpus=threads, max_retries=_RETRIES)(_run_in_worker)
        # A worker that has started CUDA keeps its card and its memory, so it ends with its task. It reserves no core,
        # since a task on the CPU may reserve all of them, and the card would wait for that.
        on_gpu = ray.remote(num_cpus=0, num_gpus=1, max_calls=1, max_retries=_RETRIES)(_run_in_worker)
        pending = {}
        for task, gets_gpu in zip(tasks, needs_gpu, strict=True):
            orders = [cell.job.settings for cell in task]
            function = on_gpu if gets_gpu else on_cpu
            outcomes = function.remote(orders, fresh_token, given_classes, variables, threads)
            pending[outcomes] = list(task)
        yield from _as_they_end(ray, pending)


@contextlib.contextmanager
def private_ray() -> Iterator[Any]:
    """Start Ray on this machine's loopback address, with no dashboard and no traffic to the outside.

    Even with usage statistics off, Ray asks the cloud providers' metadata addresses where it is running, unless it
    finds a cluster file in the home folder. So it starts with a scratch home that has an empty one.
    """
    with scratch_folder() as home:
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        variables = {
            "HOME": str(home),
            "USERPROFILE": str(home),
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this keeps Ray on loopback on Linux too.
        }
        cores = joblib.cpu_count()  # Ray's own count ignores the cores that Slurm or `taskset` allows.
        with environment(**variables), _connected("local", num_cpus=cores, include_dashboard=False) as ray:
            yield ray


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


def _variables_for_workers(*, on_this_machine: bool) -> dict[str, str]:
    variables = {"FSCIL_CACHE": str(cache_folder().resolve())}
    if on_this_machine:  # The workers start in the scratch home of `private_ray`, but need the real one's downloads.
        variables["HOME"] = variables["USERPROFILE"] = str(Path.home())
    return variables


def _threads_per_task(ray: Any) -> int:
    """Return this process's number of threads if a node has that many, since float sums depend on their division."""
    largest_node = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
    return max(1, int(min(torch.get_num_threads(), largest_node)))


def _can_use_gpu(task: Task) -> bool:
    settings = task[0].job.settings
    return settings.device in ("auto", "cuda") and settings.precision != "int8"


def _as_they_end(ray: Any, pending: dict[Any, Task]) -> EndedCells:
    """`pending` has the cells that are left of each task, by Ray's stream of that task's outcomes."""
    while pending:
        (outcomes,), _ = ray.wait(list(pending))
        cells = pending[outcomes]
        try:
            ended = [ray.get(next(outcomes))]
        except ray.exceptions.RayError as error:
            ended = [Failure.of(getattr(error, "cause", None) or error)] * len(cells)
        for outcome in ended:
            yield cells.pop(0), outcome
        if not cells:
            del pending[outcomes]


def _run_in_worker(
    orders: Sequence[Settings],
    fresh_token: str,
    given_classes: GivenClasses,
    variables: Mapping[str, str],
    threads: int,
) -> Iterator[Result | Failure]:
    os.environ.update(variables)
    torch.set_num_threads(threads)
    shared = _shared_work(fresh_token)
    shared.given_classes = given_classes
    yield from run_in_turn([prepare(settings, shared) for settings in orders], observing={})


@functools.lru_cache(maxsize=1)
def _shared_work(fresh_token: str) -> SharedWork:
    """A worker opens the data once for all the tasks of one grid, which have one token."""
    return SharedWork(fresh_token)
