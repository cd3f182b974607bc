"""Puts a downloaded data set in place."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from loguru import logger

from fscil_plugins import FscilError

from .._download import scratch_for


@contextlib.contextmanager
def downloading(target: Path, remedy: str) -> Iterator[Path]:
    """Yield a scratch folder, in which the caller must create a folder that has the target's name.

    That folder is moved to `target` only after the download has succeeded, so a failure leaves no part of it behind.
    """
    if target.exists():
        raise FscilError(f"{target} exists but is incomplete. Move it away, and download again.")
    logger.info("Downloading {}", target)
    with scratch_for(target) as scratch, contextlib.redirect_stdout(sys.stderr):
        try:
            yield scratch
        except Exception as error:
            raise FscilError(f"Could not download {target.name}: {error}. {remedy}") from error
        if not target.exists():  # Another process may have been first.
            (scratch / target.name).rename(target)


def download_archive(url: str, md5: str, target: Path, remedy: str) -> None:
    """Download an archive that holds one folder of the target's name, check it, and unpack that folder as `target`."""
    from torchvision.datasets.utils import download_and_extract_archive

    with downloading(target, remedy) as scratch:
        download_and_extract_archive(url, scratch, md5=md5)
