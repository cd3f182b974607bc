import json

import pytest
from safetensors import safe_open


@pytest.fixture
def dinov2_probe(data):
    """Eight photos, and the class tokens that `transformers` gave for them with DINOv2-S."""
    with safe_open(data / "features/flowers-mini-probe.safetensors", "pt") as probe:
        files = [data / "flowers-mini" / name for name in json.loads(probe.metadata()["files"])]
        return files, probe.get_tensor("dinov2")
