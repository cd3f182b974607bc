"""Where a grid's cells run."""

import importlib.util

import attrs

from .._benchmark.datasets import has_images
from .._common.errors import FscilError
from .._common.settings import Settings


@attrs.frozen
class Executor:
    """This process, a Ray of the grid's own on this machine, or the Ray cluster at an address."""

    name: str
    address: str | None

    def __attrs_post_init__(self) -> None:
        if self.name not in ("local", "ray") or (self.address and not self.is_ray):
            raise FscilError("--executor is local or ray, and --address goes with ray.")
        if self.is_ray and not importlib.util.find_spec("ray"):
            raise FscilError("--executor ray needs the extra `ray`: pip install ray")

    @property
    def is_ray(self) -> bool:
        return self.name == "ray"

    @property
    def is_cluster(self) -> bool:
        return self.address is not None

    def placed(self, settings: Settings) -> Settings:
        """Return a cell's settings on this executor. Ray keeps its cards for the cells that have a network."""
        if self.is_ray and settings.device == "auto" and not has_images(settings.dataset):
            return attrs.evolve(settings, device="cpu")
        return settings
