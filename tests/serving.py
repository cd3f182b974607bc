"""What the tests of the server share."""

import io

from fastapi.testclient import TestClient

from fscil_plugins import load
from fscil_plugins._server.app import make_app
from fscil_plugins._server.served_model import ServedModel
from helpers import digit_images

TOKEN = "a-token-of-twenty-six-long"


def client_of(file, allow_edits=True, token=None, photos=None, plugins=()):
    served = ServedModel(file, lambda: load(file, plugins=plugins))
    app = make_app(served, allow_edits=allow_edits, token=token, photos=photos)
    return TestClient(app, base_url="http://localhost:8000")


def as_uploads(images):
    files = []
    for number, image in enumerate(images):
        image.save(file := io.BytesIO(), "PNG")
        files.append(("images", (f"{number}.png", file.getvalue())))
    return files


SEVENS = as_uploads(digit_images(7, 0, 5))


def names(client):
    return [known["name"] for known in client.get("/classes").json()]


def choose(page, button, files):
    """Press a button by keyboard, and pick files in the dialogue that opens."""
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).press("Enter")
    chooser.value.set_files(files)
