"""Finds a file of pretrained weights: the user's own, at a URL, or on Hugging Face."""

import contextlib
import hashlib
import re
from pathlib import Path

import attrs
import torch
from loguru import logger

from fscil_plugins import FscilError, Pin

from .._download import download, scratch_for
from .._network_files import read_checkpoint
from .._saved_weights import SavedWeights

_HUGGING_FACE_FILE = "model.safetensors"
_SHA256 = re.compile("[0-9a-f]{64}")

# New work takes these versions. Of any other repository it takes the main branch, and records that revision.
PINS = {
    "facebook/dinov2-small": Pin(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056", "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
    ),
    "facebook/dinov2-base": Pin(
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415", "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841"
    ),
    "facebook/dinov2-large": Pin(
        "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c", "399fba97a95f22c36834418bc69373364a99af3a1153da1c0fb31db567c92e23"
    ),
    "google/siglip2-base-patch16-224": Pin(
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2", "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b"
    ),
    "google/vit-base-patch16-224-in21k": Pin(
        "b4569560a39a0f1af58e3ddaf17facf20ab919b0", "fd4e1169c7aa6c2dbfa8a6448be13b35abc0ee256190857c90009d12c094619b"
    ),
    "timm/vit_base_patch16_224.augreg_in21k_ft_in1k": Pin(
        "2ec9fb3d7bb664aac471ac44582c94d18de33780", "c401d219603ac3e20b6373c7b198c78d3a733f80b755d148bda3bc320ae69800"
    ),
    "timm/resnet18.a1_in1k": Pin(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf", "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
    ),
    "timm/resnet18.tv_in1k": Pin(
        "bbd144b3e5565108aad885f145491d11bc6ce807", "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81"
    ),
    "timm/resnet50.a1_in1k": Pin(
        "767268603ca0cb0bfe326fa87277f19c419566ef", "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"
    ),
}


@attrs.frozen
class WeightsFile:
    """A file of weights on this machine.

    Attributes:
        path: the file.
        source: where it comes from, in words.
        revision: its commit on Hugging Face, if it comes from there.
        is_published: whether it is known to be the published checkpoint, and not a user's own.
    """

    path: Path
    source: str
    revision: str = ""
    is_published: bool = True

    def notes(self, entry: str | None) -> list[str]:
        """Return what results should say of a user's own file."""
        return [] if self.is_published else SavedWeights(self.path, entry).notes()


def locate(user_file: Path | None, location: str, saved_pin: Pin | None = None) -> WeightsFile:
    """Return the weights at a URL or in a Hugging Face repository, and download them if need be.

    The user's file overrides the location. `saved_pin` is the version that a saved model needs.
    """
    if user_file is not None:
        if not user_file.is_file():
            raise FscilError(f"There is no weights file {user_file}.")
        is_copy = location in PINS and sha256_of(user_file) == PINS[location].sha256
        return WeightsFile(user_file, str(user_file), is_published=is_copy)
    try:
        if "://" in location:
            return WeightsFile(_fetch_url(location), location)
        file = _fetch_from_hugging_face(location, _wanted_pin(location, saved_pin))
        return WeightsFile(file, location, revision=file.parent.name)  # The cache names folders by their commits.
    except Exception as error:
        raise download_error(location, error) from error


def download_error(location: str, error: Exception) -> FscilError:
    """Return an error that says why a download failed, and how to do without it."""
    address = location if "://" in location else f"https://huggingface.co/{location}"
    kind = type(error).__name__
    cause = str(error) if isinstance(error, ConnectionError | FscilError) else kind
    remedy = "Check the name and the connection"
    if kind == "GatedRepoError":
        remedy = f"It is gated. Accept the terms at {address} and log in with `hf auth login`"
    if kind in ("RepositoryNotFoundError", "HFValidationError"):
        remedy = "No public model has this name. Check it, log in with `hf auth login` if the model is private"
    return FscilError(
        f"Could not download the weights {location} ({cause}). {remedy}, or get a copy from {address} and pass it to "
        "the backbone with --set ALIAS.weights=PATH."
    )


def _fetch_url(url: str) -> Path:
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if path.exists():
        return path
    logger.info("Downloading {}", url)
    with scratch_for(path) as scratch:
        if not path.exists():  # Another process may have been first.
            is_size_checked = download(url, scratch / path.name)
            if not is_size_checked:
                read_checkpoint(scratch / path.name)  # A file that is cut off can't be read.
            (scratch / path.name).replace(path)
    return path


def _wanted_pin(repository: str, saved_pin: Pin | None) -> Pin:
    """Weights are known by their content, under whichever revision a saved model got them."""
    usual = PINS.get(repository, Pin())
    if saved_pin is None or saved_pin.sha256 == usual.sha256:
        return usual
    return saved_pin


def _fetch_from_hugging_face(repository: str, pin: Pin) -> Path:
    """Return the pinned file. A mirror may have only the main branch, whose file is then known by its SHA-256."""
    if pin.revision and (cached := _cached(repository, pin.revision)):
        return cached
    cached_main = _cached(repository, "main")
    if cached_main and (not pin.sha256 or sha256_of(cached_main) == pin.sha256):
        return cached_main

    logger.info("Downloading {} from Hugging Face", repository)
    if pin.revision:
        with contextlib.suppress(Exception):  # If more than this revision is out of reach, main fails too.
            return download_from_hugging_face(repository, pin.revision, pin.sha256)
    file = download_from_hugging_face(repository, "main")
    if pin.sha256 and sha256_of(file) != pin.sha256:
        raise FscilError(f"the pinned ones, of SHA-256 {pin.sha256}, are out of reach, and the main branch has others")
    return file


def _cached(repository: str, revision: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(repository, _HUGGING_FACE_FILE, revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def download_from_hugging_face(
    repository: str, revision: str, sha256: str = "", name: str = _HUGGING_FACE_FILE
) -> Path:
    """The library checks only the size. It names a large file by the SHA-256 that the server states for it."""
    from huggingface_hub import hf_hub_download

    file = Path(hf_hub_download(repository, name, revision=revision))
    content = file.resolve()
    expected = sha256 or content.name
    if _SHA256.fullmatch(expected) and sha256_of(content) != expected:
        file.unlink()
        content.unlink(missing_ok=True)
        raise ConnectionError("the file doesn't match its SHA-256")
    return file


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
