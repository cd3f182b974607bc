import io

import numpy as np
import pytest
from PIL import Image

from fscil_plugins import load
from serving import SEVENS, client_of

pytestmark = pytest.mark.network


def test_a_field_counts_in_the_form_as_in_the_query(model_file):
    client, settings = client_of(model_file), {"top": "2", "reject": "0.2"}
    in_query = client.post("/predict", params=settings, files=SEVENS).json()
    assert len(in_query[0]["top"]) == 2 and None in [answer["label"] for answer in in_query]
    assert client.post("/predict", data=settings, files=SEVENS).json() == in_query
    assert client.post("/predict", params=settings, data=settings, files=SEVENS).json() == in_query

    assert (
        client.post("/predict", files=[*SEVENS, *((key, (key, text)) for key, text in settings.items())]).json()
        == in_query
    )

    as_curl_sends_it = {"content-type": "application/x-www-form-urlencoded"}
    assert client.post("/rename?name=digit+0", content="new_name=zéro".encode(), headers=as_curl_sends_it).is_success
    assert client.post("/undo?version=earlier").status_code == 409
    assert load(model_file).classes[0] == "zéro"


@pytest.mark.parametrize(
    ("address", "request_parts", "message"),
    [
        ("/predict?topk=1", {"files": SEVENS}, "no field 'topk'. Did you mean 'top'"),
        ("/predict", {"files": SEVENS, "data": {"threshold": "0.5"}}, "no field 'threshold'"),
        ("/predict", {"files": [("file", SEVENS[0][1])]}, "no field 'file'"),
        ("/predict?top=1", {"files": SEVENS, "data": {"top": "2"}}, "'top' is given twice"),
        ("/classes", {"files": SEVENS, "data": {"name": "seven", "extends": "true"}}, "Did you mean 'extend'"),
        ("/remove", {"data": {"name": ["digit 0", "digit 1"]}}, "'name' is given twice"),
        ("/undo", {"json": {"version": "earlier"}}, "as a form"),
        ("/predict", {"content": b"x", "headers": {"content-type": "multipart/form-data"}}, "can't be read"),
    ],
)
def test_what_a_route_would_ignore_is_refused(model_file, address, request_parts, message):
    before = model_file.read_bytes()
    refusal = client_of(model_file).post(address, **request_parts)
    assert refusal.status_code in (400, 415) and message in refusal.json()["detail"]
    assert model_file.read_bytes() == before


def test_a_large_photo_needs_no_file_name(model_file):
    noise = np.random.default_rng(0).integers(256, size=(700, 700, 3), dtype=np.uint8)
    Image.fromarray(noise).save(file := io.BytesIO(), "PNG")
    assert len(file.getvalue()) > 2**20  # Starlette's limit for text.
    client = client_of(model_file)
    named, nameless = (client.post("/predict", files={"images": (name, file.getvalue())}) for name in ("a.png", None))
    assert nameless.json() == [named.json()[0] | {"path": "image 0"}]
