import gc
import threading
import weakref

import pytest
from PIL import Image

from fscil_plugins import Model, load
from fscil_plugins._server import guard, uploads
from fscil_plugins._server.served_model import Done, ServedModel
from helpers import REPOSITORY, digit_images
from serving import SEVENS, as_uploads, client_of, names

pytestmark = pytest.mark.network


def test_the_answers_are_those_of_the_commands(fscil, model_file, folder):
    client, photo = client_of(model_file, allow_edits=False), folder / "test/digit 2/012.png"
    assert client.get("/classes").json() == fscil("classes", model_file, "--json").json
    (expected,) = fscil("predict", model_file, photo, "--json", "--top", 2, "--reject", 0.1, "--no-compile").json
    answer = client.post("/predict?top=2&reject=0.1", files={"images": ("a.png", photo.read_bytes())})
    assert answer.json() == [expected | {"path": "a.png"}]
    assert {"/classes", "/predict", "/undo"} <= client.get("/openapi.json").json()["paths"].keys()

    before = model_file.read_bytes()
    for route in ("classes", "review", "correct", "rename", "merge", "remove", "forget", "relabel", "undo", "redo"):
        refusal = client.post(route, data={"name": "digit 0", "new_name": "x"}, files=SEVENS)
        assert refusal.status_code == 403 and "--allow-edits" in refusal.text
    assert model_file.read_bytes() == before


def test_each_edit_is_in_the_file_when_it_is_answered(model_file):
    client, before = client_of(model_file), model_file.read_bytes()
    review = client.post("/review", data={"name": "Digit 0"}, files=SEVENS).json()
    assert review["review"]["photos"] == 5 and "nearly the same" in review["warnings"][0]
    assert model_file.read_bytes() == before and len(names(client)) == 6

    client.post("/classes", data={"name": "7/é"}, files=SEVENS[:3])
    assert load(model_file).counts["7/é"] == 3
    assert client.post("/classes", data={"name": "7/é"}, files=SEVENS).status_code == 400
    assert client.post("/classes", data={"name": "typo", "extend": True}, files=SEVENS).status_code == 400
    client.post("/classes", data={"name": "7/é", "extend": True}, files=SEVENS[3:])
    client.post("/rename", data={"name": "7/é", "new_name": "seven"})
    client.post("/remove", data={"name": "digit 0"})
    assert list(load(model_file).counts.values()) == [12] * 5 + [5] and names(client)[-1] == "seven"
    for _ in range(4):
        assert client.post("/undo").status_code == 200
    assert model_file.read_bytes() == before and len(names(client)) == 6


@pytest.mark.slow
def test_an_edit_from_outside_is_picked_up_and_kept(fscil, model_file):
    client = client_of(model_file)
    fscil("classes", model_file, "rename", "digit 0", "zero")
    assert names(client)[0] == "zero"
    fscil("classes", model_file, "rename", "digit 1", "one")
    client.post("/classes", data={"name": "seven"}, files=SEVENS)
    assert [load(model_file).classes[label] for label in (0, 1, 6)] == ["zero", "one", "seven"]


def test_a_file_that_went_bad_stops_edits_but_not_predictions(model_file):
    client = client_of(model_file)
    model_file.write_bytes(b"half a copy")
    assert client.post("/predict", files=SEVENS).status_code == 200
    assert "has changed" in client.post("/remove", data={"name": "digit 0"}).text
    assert model_file.read_bytes() == b"half a copy" and len(names(client)) == 6


def test_predictions_go_on_during_an_edit(model_file, monkeypatch):
    client, add, answers = client_of(model_file), Model.add, []

    def add_and_predict(*arguments, **keywords):
        reviews = add(*arguments, **keywords)
        asking = threading.Thread(target=lambda: answers.extend(client.post("/predict?top=9", files=SEVENS).json()))
        asking.start()
        asking.join(60)
        return reviews

    monkeypatch.setattr(Model, "add", add_and_predict)
    assert client.post("/classes", data={"name": "seven"}, files=SEVENS).status_code == 200
    assert len(answers[0]["top"]) == 6


def test_uploads_past_a_limit_or_of_no_image_are_refused(model_file, monkeypatch):
    client = client_of(model_file)
    assert client.post("/predict", files=SEVENS * 13).status_code == 413
    huge = client.post("/predict", files=as_uploads([Image.new("1", (9000, 9000))]))
    assert huge.status_code == 413 and f"{uploads.MAX_PIXELS:,} pixels" in huge.text
    cut_off = SEVENS[0][1][1][:60]
    for content in (b"text", cut_off):
        answer = client.post("/predict", files={"images": ("notes.png", content)})
        assert answer.status_code == 400 and "notes.png" in answer.text

    monkeypatch.setattr(guard, "MAX_REQUEST_BYTES", 300)
    request = client.build_request("POST", "/predict", files=SEVENS)
    assert client.send(request).status_code == 413
    without_length = {"content": iter([request.read()]), "headers": {"content-type": request.headers["content-type"]}}
    assert client.post("/predict", **without_length).status_code == 413


@pytest.mark.slow
def test_a_model_of_format_1_is_served_evaluated_and_edited(tmp_path):
    before = (REPOSITORY / "tests/files/format-1.safetensors").read_bytes()
    (file := tmp_path / "old").write_bytes(before)
    client = client_of(file)
    labels = [answer["label"] for answer in client.post("/predict", files=SEVENS).json()]
    assert labels == [answer.label for answer in load(file).predict(digit_images(7, 0, 5))]
    client.post("/classes", data={"name": "seven"}, files=SEVENS)
    evaluation = load(file).evaluate({"seven": digit_images(7, 0, 5)})
    assert evaluation.classes == {"seven": {"images": 5, "accuracy": 100}}
    client.post("/undo")
    assert file.read_bytes() == before


def test_an_edit_frees_the_classifiers_that_it_replaces(model_file):
    served = ServedModel(model_file, lambda: load(model_file))
    replaced = weakref.ref(served.current()._state.engine.classifiers[0].plugin)
    gc.collect()  # They are now among the oldest objects, which Python itself seldom looks at.
    served.edit(lambda model: model.rename("digit 0", "zero") or Done("Renamed."))
    assert replaced() is None
