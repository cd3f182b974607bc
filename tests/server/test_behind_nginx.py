"""The server behind a real nginx, on the loopback address."""

import re
import shutil
import socket
import subprocess
import time

import httpx
import pytest
from playwright.sync_api import expect

from helpers import PHOTO, REPOSITORY
from serving import TOKEN, choose

pytestmark = [pytest.mark.network, pytest.mark.slow]

PLAIN = "location / { proxy_pass http://127.0.0.1:8000; }"
(DOCUMENTED,) = re.findall(r"```nginx\n(.*?)```", (REPOSITORY / "docs/serving.md").read_text(), re.DOTALL)

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other;
    server {{ listen 127.0.0.1:{port}; {location} }}
}}
"""


@pytest.fixture
def start_nginx(tmp_path):
    if not shutil.which("nginx"):
        pytest.skip("nginx is not installed")
    processes = []

    def start(location, server):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        location = location.replace(":8000", f":{server.port}")
        (tmp_path / "nginx.conf").write_text(CONFIGURATION.format(port=port, location=location))
        processes.append(subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]))
        while processes[-1].poll() is None:
            with socket.socket() as trial:
                if trial.connect_ex(("127.0.0.1", port)) == 0:
                    return f"http://127.0.0.1:{port}/"
            time.sleep(0.05)
        raise AssertionError("nginx has ended")

    yield start
    for process in processes:
        process.terminate()
        process.wait()


@pytest.mark.parametrize("location", [PLAIN, DOCUMENTED], ids=["plain", "documented"])
def test_without_a_token_nobody_gets_through(start_server, start_nginx, model_file, location):
    address = start_nginx(location, start_server(model_file, "--allow-edits"))
    answer = httpx.post(f"{address}remove", data={"name": "digit 0"}, trust_env=False)
    assert answer.status_code == 403 and "needs a token" in answer.text


@pytest.mark.parametrize(("location", "side"), [(PLAIN, 100), (DOCUMENTED, 2000)], ids=["plain", "documented"])
def test_with_a_token_the_page_teaches(page, start_server, start_nginx, model_file, tmp_path, location, side):
    PHOTO.resize((side, side)).save(tmp_path / "photo.bmp")  # The larger is past nginx's usual limit of 1 MB.
    page.goto(start_nginx(location, start_server(model_file, "--allow-edits", "--token", TOKEN)))
    page.get_by_label("token").fill(TOKEN)
    page.keyboard.press("Enter")
    choose(page, "Choose photos", tmp_path / "photo.bmp")
    page.get_by_role("button", name="Correct").click()
    page.keyboard.type("temple\n")
    expect(page.locator("#news")).to_contain_text("temple now has 1 photo", timeout=60_000)
