"""Downloads of data sets and of the field's standard lists."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from loguru import logger

from fscil_plugins import FscilError

# Tao et al.'s lists, as the CEC repository has them (MIT).
LISTS_URL = (
    "https://raw.githubusercontent.com/icoz69/CEC-CVPR2021/dc262374125418c7aadf00cac30bbb686a5859b6/data/index_list"
)


@contextlib.contextmanager
def downloading(target: Path, remedy: str) -> Iterator[Path]:
    """Yield a scratch root to download into. Its folder of `target`'s name becomes `target` once it is whole."""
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


def list_files(root: Path, name: str, files: Sequence[str]) -> Path:
    """`root/index_list/name`, which is fetched if it is absent."""
    folder = root / "index_list" / name
    if not folder.exists():
        import torch.hub

        remedy = f"Copy data/index_list/{name} of github.com/icoz69/CEC-CVPR2021 to {folder}, or pass --index-list."
        with downloading(folder, remedy) as scratch:
            (scratch / name).mkdir()
            for file in files:
                torch.hub.download_url_to_file(f"{LISTS_URL}/{name}/{file}", str(scratch / name / file), progress=False)
    return folder


def session_files(later_sessions: int) -> list[str]:
    return [f"session_{number}.txt" for number in range(1, later_sessions + 2)]
