"""Starts the server."""

import gc
import importlib.util
import socket
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from .._common.errors import FscilError
from .._common.files import check_writable

if TYPE_CHECKING:
    from .._model.model import Model

_SHORTEST_TOKEN = 16


def serve(
    path: Path,
    load: Callable[[], "Model"],
    host: str,
    port: int,
    allow_edits: bool,
    token: str | None,
    photos: Path | None,
) -> None:
    """Serve the model that `load` reads from `path`, until the process is stopped."""
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise FscilError("Serving needs the extra `serve`: pip install fastapi uvicorn python-multipart")
    import uvicorn

    from .app import make_app
    from .guard import is_loopback
    from .served_model import ServedModel

    if token is None and not is_loopback(host):
        raise FscilError(f"Other machines can reach '{host}', so it needs a token. Set FSCIL_TOKEN, or pass --token.")
    if token is not None and not (len(token) >= _SHORTEST_TOKEN and all("!" <= letter <= "~" for letter in token)):
        raise FscilError(f"A token needs at least {_SHORTEST_TOKEN} ASCII characters, and no spaces.")
    if photos and not photos.is_dir():
        raise FscilError(f"There is no folder {photos}.")
    if allow_edits and path.is_file():
        check_writable(path)

    served = ServedModel(path, load)
    if not served.current()._state.engine.branches:
        raise FscilError(f"{path} was fitted on features, and a server takes images.")
    app = make_app(served, allow_edits=allow_edits, token=token, photos=photos)
    gc.freeze()  # The collection after each edit then passes over the many objects of the imported libraries.
    with _listening(host, port) as listener:
        address = f"[{host}]" if ":" in host else host
        print(f"Serving at http://{address}:{listener.getsockname()[1]}/ until you press Ctrl+C", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise FscilError(
            f"Can't listen on {host}:{port} ({error.strerror}). Choose another --host or --port."
        ) from error
    # Connections inherit this. Without it, each answer's body would wait 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
