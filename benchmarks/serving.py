"""Measures `fscil serve`: python benchmarks/serving.py FOLDER

The folder needs ten class folders of six photos or more. Give it an idle machine.
"""

import contextlib
import itertools
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
from loguru import logger

import fscil_plugins as fscil

CLIENTS = 8
SECONDS_OF_LOAD = 60
KILLS = 8


@contextlib.contextmanager
def serving(model: Path) -> Iterator[tuple[psutil.Process, httpx.Client]]:
    command = [sys.executable, "-m", "fscil_plugins", "serve", model, "--port", "0", "--allow-edits"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            address = process.stdout.readline().split()[2]
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                yield psutil.Process(process.pid), client
        finally:
            process.kill()


def uploads(photos: list[Path]) -> list[tuple[str, tuple[str, bytes]]]:
    return [("images", (photo.name, photo.read_bytes())) for photo in photos]


def seconds_of(work: Callable[..., object], *arguments: object, **keywords: object) -> float:
    started = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - started


def one_prediction(model: Path, client: httpx.Client, photos: list[Path]) -> str:
    """The two sides take turns, so that a change in the machine's speed meets both."""
    local = fscil.load(model)
    served, encoded = [], []
    for photo in photos:
        served.append(
            seconds_of(lambda photo=photo: client.post("/predict", files=uploads([photo])).raise_for_status())
        )
        time.sleep(0.05)  # The threads of the other process spin for a while.
        encoded.append(seconds_of(local.encode, photo))
        time.sleep(0.05)
    ours, floor = statistics.median(served), statistics.median(encoded)
    return (
        f"One prediction: {1000 * ours:.0f} ms, against {1000 * floor:.0f} ms to encode its photo ({ours / floor:.2f})"
    )


def under_load(server: psutil.Process, client: httpx.Client, photos: list[Path], shots: list[Path]) -> str:
    end = time.monotonic() + SECONDS_OF_LOAD

    def repeat(requests: list[tuple[str, dict]]) -> list[int]:
        timely = itertools.takewhile(lambda _: time.monotonic() < end, itertools.cycle(requests))
        return [client.post(route, **content).status_code for route, content in timely]

    edits = [
        ("/classes", {"data": {"name": "new"}, "files": uploads(shots)}),
        ("/rename", {"data": {"name": "new", "new_name": "newer"}}),
        ("/undo", {}),
        ("/remove", {"data": {"name": "new"}}),
    ]
    predictions = [("/predict", {"files": uploads([photo])}) for photo in photos]
    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        jobs = [pool.submit(repeat, requests) for requests in [edits] + [predictions] * CLIENTS]
        megabytes = []
        while time.monotonic() < end:
            megabytes.append(server.memory_info().rss / 1e6)
            time.sleep(0.5)
    statuses = [job.result() for job in jobs]
    errors = sum(status != 200 for one_client in statuses for status in one_client)
    quarter = len(megabytes) // 4
    medians = [f"{statistics.median(megabytes[part * quarter :][:quarter]):.0f}" for part in range(4)]
    return (
        f"{CLIENTS} clients for {SECONDS_OF_LOAD} s: {sum(map(len, statuses[1:]))} predictions during "
        f"{len(statuses[0])} edits, {errors} errors. Memory by quarter: {', '.join(medians)} MB"
    )


def killed_during_an_edit(model: Path, shots: list[Path], delay: float) -> str:
    """Kill the server when an edit has begun to write, and say which model is left."""
    before = fscil.load(model).classes
    name = f"class {len(before)}"

    def teach(client: httpx.Client) -> None:
        with contextlib.suppress(httpx.TransportError):
            client.post("/classes", data={"name": name}, files=uploads(shots))

    with serving(model) as (server, client):
        abandoned = set(model.parent.glob(".*.partial"))
        teaching = threading.Thread(target=teach, args=[client])
        teaching.start()
        while teaching.is_alive() and not set(model.parent.glob(".*.partial")) - abandoned:
            time.sleep(0.001)
        time.sleep(delay)
        server.kill()
        teaching.join()
    left = {tuple(before): "old", (*before, name): "new"}[tuple(fscil.load(model).classes)]
    if left == "new":
        fscil.undo(model)  # The next edit teaches the same photos.
    return left


def main() -> None:
    logger.remove()
    *known, new = sorted(path for path in Path(sys.argv[1]).iterdir() if path.is_dir())[:10]
    photos = [photo for folder in known for photo in fscil.find_images(folder)[:6]]
    shots = fscil.find_images(new)[:5]
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.safetensors")
        fscil.fit({folder.name: folder for folder in known}).save(model)
        with serving(model) as (server, client):
            print(one_prediction(model, client, photos), flush=True)
            print(under_load(server, client, photos, shots), flush=True)
        left = [killed_during_an_edit(model, shots, random.Random(kill).uniform(0, 0.04)) for kill in range(KILLS)]
        print(
            f"{KILLS} kills while an edit was written left {left.count('old')} old models and {left.count('new')} new"
        )


if __name__ == "__main__":
    main()
