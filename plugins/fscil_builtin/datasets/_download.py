"""Downloads of data sets and of the field's standard index lists."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from loguru import logger

from fscil_plugins import FscilError

# These are the lists of Tao et al. (2020), as the CEC repository publishes them under the MIT licence.
LISTS_URL = (
    "https://raw.githubusercontent.com/icoz69/CEC-CVPR2021/dc262374125418c7aadf00cac30bbb686a5859b6/data/index_list"
)


@contextlib.contextmanager
def downloading(target: Path, remedy: str) -> Iterator[Path]:
    """Yield a scratch folder, in which the caller must create a folder that has the target's name.

    That folder is moved to `target` only after the download has succeeded, so a failure leaves nothing behind.
    """
    if target.exists():
        raise FscilError(f"{target} exists but is incomplete. Move it away, and download again.")
    target.parent.mkdir(parents=True, exist_ok=True)
    logger.info("Downloading {}", target)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch, contextlib.redirect_stdout(sys.stderr):
        try:
            yield Path(scratch)
        except Exception as error:
            raise FscilError(f"Could not download {target.name}: {error}. {remedy}") from error
        shutil.move(Path(scratch, target.name), target)


def fetch_index_lists(root: Path, name: str, later_sessions: int) -> Path:
    """Return the folder `root/index_list/name`, and download its lists first if it is absent."""
    folder = root / "index_list" / name
    if folder.exists():
        return folder

    import torch.hub

    remedy = f"Copy data/index_list/{name} of github.com/icoz69/CEC-CVPR2021 to {folder}, or pass --index-list."
    with downloading(folder, remedy) as scratch:
        (scratch / name).mkdir()
        for session in range(1 + later_sessions):
            file = f"{name}/session_{session + 1}.txt"  # The base session's list has the number 1.
            torch.hub.download_url_to_file(f"{LISTS_URL}/{file}", str(scratch / file), progress=False)
    return folder
