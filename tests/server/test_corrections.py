"""Edits photo by photo, edits that come late or twice, and files that can't be read."""

import io

import pytest
from PIL import Image

from fscil_plugins import load
from helpers import THUMBNAIL, digit_images
from serving import SEVENS, as_uploads, client_of, names

pytestmark = pytest.mark.network

BROKEN = [("images", ("0.png", b"")), ("images", ("cut.png", SEVENS[0][1][1][:60]))]


def test_an_unreadable_file_costs_the_others_nothing(model_file):
    client = client_of(model_file)
    files = [BROKEN[0], SEVENS[0], BROKEN[1], SEVENS[1]]
    answers = client.post("/predict", files=files).json()
    assert [one["path"] for one in answers[::2] if "can't be read" in one["error"]] == ["0.png", "cut.png"]
    assert answers[1::2] == client.post("/predict", files=SEVENS[:2]).json()
    taught = client.post("/classes", data={"name": "seven"}, files=files).json()
    assert (taught["unreadable"], taught["summary"]) == ([0, 2], "seven now has 2 photos.")


def test_a_stale_edit_is_refused_also_after_an_undo(model_file):
    client = client_of(model_file)
    first = client.get("/status").json()["version"]
    second = client.post("/remove", data={"name": "digit 0", "version": first}).json()["version"]
    assert client.get("/status").json()["version"] == second != first
    before = model_file.read_bytes()
    for route, files in [("remove?name=digit+1", None), ("undo", None), ("redo", None), ("classes?name=7", SEVENS)]:
        assert client.post(route, data={"version": first}, files=files).status_code == 409
    assert model_file.read_bytes() == before

    assert [client.post("/undo", data={"version": second}).status_code for _ in range(2)] == [200, 409]
    assert client.get("/status").json()["edits_to_redo"] == 1
    client.post("/redo")
    assert model_file.read_bytes() == before


@pytest.mark.slow
def test_a_retry_gets_the_first_answer_and_changes_nothing(model_file):
    client = client_of(model_file)
    for name in ("digit 0", "digit 1"):
        client.post("/remove", data={"name": name})
    first, again = (client.post("/undo", headers={"Idempotency-Key": "one"}) for _ in range(2))
    assert first.json() == again.json() and len(names(client)) == 5

    assert [client.post("/classes", data={"name": "seven"}, files=SEVENS).status_code for _ in range(2)] == [200, 200]
    assert load(model_file).counts["seven"] == 5 and client.get("/status").json()["edits_to_undo"] == 2


def test_a_correction_adds_a_new_photo_and_moves_a_learned_one(model_file, folder):
    client = client_of(model_file)
    learned = [("images", ("copy.png", (folder / "train/digit 0/000.png").read_bytes()))]
    assert "in another class already" in client.post("/classes", data={"name": "seven"}, files=learned).text
    client.post("/correct", data={"name": "digit 1"}, files=learned + SEVENS[:1])
    assert list(load(model_file).counts.values())[:2] == [11, 14]


def test_photos_are_listed_pictured_moved_and_forgotten(model_file, folder):
    client = client_of(model_file, photos=folder)
    first, second, *_ = client.get("/photos", params={"name": "digit 0"}).json()
    assert (first["file"], first["label"]) == ("000.png", "digit 0")
    assert Image.open(io.BytesIO(client.get("/picture", params=first).content)).size == (8, 8)
    assert client_of(model_file).get("/picture", params=first).status_code == 204

    assert client.post("/forget", data={"photos": str(folder / "train/digit 0/000.png")}).status_code == 400
    client.post("/forget", data={"photos": first["digest"]})
    assert client.get("/picture", params=first).status_code == 204
    client.post("/relabel", data={"photos": second["digest"], "name": "other"})
    client.post("/merge", data={"name": "other", "into": "digit 1"})
    assert list(load(model_file).counts.values()) == [10, 13, 12, 12, 12, 12]


def test_a_review_gives_the_positions_of_doubtful_uploads(model_file):
    files = [BROKEN[0], *as_uploads(digit_images(7, 0, 4)), *as_uploads([THUMBNAIL])]
    review = client_of(model_file).post("/review", data={"name": "seven"}, files=files).json()["review"]
    assert review["doubtful"] == [[5, "0.png"]]
