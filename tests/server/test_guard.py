"""Who may use the server, and how many at once."""

import mimetypes
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from fscil_plugins import Model
from fscil_plugins._server import guard
from serving import SEVENS, TOKEN, client_of

pytestmark = pytest.mark.network


def test_other_sites_and_other_host_names_are_refused(model_file):
    client = client_of(model_file)
    for headers in (
        {"Origin": "http://site.example"},
        {"Origin": "http://localhost:9000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "site.example:8000", "Origin": "http://site.example:8000"},
    ):
        assert client.get("/classes", headers=headers).status_code == 403
        assert client.post("/remove", data={"name": "digit 0"}, headers=headers).status_code == 403
    assert client.get("/classes", headers={"Origin": "http://localhost:8000"}).status_code == 200
    followed_link = client.get("/", headers={"Sec-Fetch-Site": "cross-site"})
    assert (
        followed_link.status_code == 200
        and "frame-ancestors 'none'" in followed_link.headers["content-security-policy"]
    )


def test_a_token_guards_all_but_the_page(fscil, model_file):
    client = client_of(model_file, token=TOKEN)
    for route in ("/classes", "/status", "/openapi.json"):
        assert client.get(route).status_code == 401
        assert client.get(route, headers={"Authorization": f"Bearer {TOKEN}x"}).status_code == 401
        assert client.get(route, headers={"Authorization": f"Bearer {TOKEN}", "Host": "lab"}).status_code == 200
    assert client.get("/").status_code == 200
    assert fscil("serve", model_file, "--host", "0.0.0.0").refused("needs a token")
    assert fscil("serve", model_file, "--token", "short").refused("at least 16")


def test_a_forwarded_request_needs_a_token(model_file):
    page_behind_a_proxy = {"Origin": "https://flowers.example", "Sec-Fetch-Site": "same-origin"}
    for headers in ({"X-Forwarded-For": "192.0.2.1"}, {"Forwarded": "for=192.0.2.1"}, page_behind_a_proxy):
        assert "needs a token" in client_of(model_file).get("/classes", headers=headers).text
        with_token = headers | {"Authorization": f"Bearer {TOKEN}"}
        assert client_of(model_file, token=TOKEN).get("/classes", headers=with_token).status_code == 200


def test_past_a_short_queue_it_is_busy_and_still_healthy(model_file, monkeypatch):
    go_on, predict = threading.Event(), Model.predict
    monkeypatch.setattr(guard, "_MOST_REQUESTS", 2)
    monkeypatch.setattr(Model, "predict", lambda *given, **keywords: go_on.wait(60) and predict(*given, **keywords))
    with client_of(model_file) as client, ThreadPoolExecutor(3) as pool:
        answers = as_completed([pool.submit(client.post, "/predict", files=SEVENS) for _ in range(3)])
        first = next(answers).result()
        assert (first.status_code, first.headers["retry-after"]) == (503, "2")
        assert client.get("/health").json() == {"ok": True} and client.get("/status").is_success
        go_on.set()
        assert [answer.result().status_code for answer in answers] == [200, 200]
        assert client.post("/predict", files=SEVENS).is_success


def test_the_system_does_not_decide_the_type_of_a_script(model_file, monkeypatch):
    client = client_of(model_file)
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    assert client.get("/page.js").headers["content-type"].startswith("text/javascript")
