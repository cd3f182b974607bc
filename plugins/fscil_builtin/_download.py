"""Downloads, which are kept only if they are whole."""

import contextlib
import shutil
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from fscil_plugins import progress

_BYTES_PER_READ = 2**20
_TIMEOUT_SECONDS = 120


@contextlib.contextmanager
def scratch_for(target: Path) -> Iterator[Path]:
    """Yield an empty folder beside a download's target. Processes take turns, and remove what a killed one left."""
    scratch = target.with_name(f".{target.name}.partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def download(url: str, file: Path) -> bool:
    """Write a URL's content to a file, and return whether the server stated its size, so that it could be checked.

    A connection that closes early looks like the end of the content, also to torch's own downloader.
    """
    request = urllib.request.Request(url, headers={"User-Agent": "fscil"})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response, file.open("wb") as output:
        stated_size = response.headers["Content-Length"]
        with progress(f"Downloading {file.name}", int(stated_size or 0)) as advance:
            while block := response.read(_BYTES_PER_READ):
                advance(output.write(block))
    size = file.stat().st_size
    if stated_size is not None and size != int(stated_size):
        raise ConnectionError(f"{file.name} was cut off after {size:,} of {int(stated_size):,} bytes")
    return stated_size is not None
