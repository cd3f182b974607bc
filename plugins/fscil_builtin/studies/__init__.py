"""The grids behind both papers' tables and figures. Entry points name a file, as in `studies:NONPC_LOGITS`."""

from pathlib import Path


def __getattr__(name: str) -> Path:
    path = Path(__file__).with_name(f"{name.lower().replace('_', '-')}.toml")
    if not path.exists():
        raise AttributeError(name)
    return path
