"""The page, in a real browser, against a real server."""

import shutil

import pytest
from playwright.sync_api import expect

from fscil_plugins import fit, load
from serving import choose

pytestmark = [pytest.mark.network, pytest.mark.slow]

NAME = '<img src=x onerror="document.title=1"> & co'
FILE_NAME = "<b>bold.jpg"

MAKE_DROP = """bytes => {
    const drop = new DataTransfer();
    drop.items.add(new File([new Uint8Array(bytes)], 'a.png'));
    return drop;
}"""
POST_A_NAME = """async url => {
    await fetch(url, {method: 'POST', mode: 'no-cors', body: new URLSearchParams({name: 'digit 0'})});
    return 1;
}"""

expect.set_options(timeout=60_000)


def test_a_class_is_taught_outlives_a_restart_and_is_undone(page, start_server, data, tmp_path):
    *known, new = sorted((data / "flowers-mini/train").iterdir())[:6]
    file = tmp_path / "flowers.safetensors"
    fit({folder.name: folder for folder in known}, options={"dino.size": 112}).save(file)
    before = file.read_bytes()
    query = shutil.copyfile(sorted(new.iterdir())[6], tmp_path / FILE_NAME)
    requested, errors = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.set_viewport_size({"width": 360, "height": 700})

    server = start_server(file, "--allow-edits")
    page.goto(server.address)
    choose(page, "Choose photos", [sorted((data / "flowers-mini/test" / known[0].name).iterdir())[0], query])
    expect(page.locator("#predictions strong").first).to_contain_text(known[0].name)
    expect(page.locator("#predictions strong").last).to_have_text("unknown")
    expect(page.locator("#predictions")).to_contain_text(FILE_NAME)

    choose(page, "Choose its photos", sorted(new.iterdir())[:5])
    page.get_by_label("Name", exact=True).fill(NAME)
    page.keyboard.press("Enter")
    expect(page.locator("#review")).to_contain_text(f"{NAME} gets 5 photos")
    expect(page.locator("#review")).to_be_focused()
    assert file.read_bytes() == before
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#news")).to_contain_text(f"{NAME} now has 5 photos")

    server.kill()
    server = start_server(file, "--allow-edits", port=server.port)
    page.reload()
    expect(page.locator("#classes li").last).to_contain_text(NAME)
    page.locator("#reject").uncheck()
    choose(page, "Choose photos", query)
    expect(page.locator("#predictions strong")).to_contain_text(NAME)
    assert page.locator("main b, #classes img").count() == 0 and page.title() == file.name
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.get_by_role("button", name="Undo").press("Enter")
    expect(page.locator("#classes li")).to_have_count(5)
    assert file.read_bytes() == before
    assert not errors
    assert all(url.removeprefix("blob:").startswith(server.address) for url in requested)


def test_the_token_the_camera_dropping_and_the_other_edits(page, start_server, model_file, folder):
    token = "a-token-of-twenty-six-long"
    page.goto(start_server(model_file, "--allow-edits", "--token", token).address)
    page.get_by_label("token").fill(token)
    page.keyboard.press("Enter")

    page.get_by_role("button", name="Use the camera").click()
    page.get_by_role("button", name="Take a photo").click()
    expect(page.locator("#predictions")).to_contain_text("camera 1.jpg")

    page.get_by_role("button", name="Add photos to digit 1").click()
    drop = page.evaluate_handle(MAKE_DROP, list((folder / "test/digit 1/012.png").read_bytes()))
    page.dispatch_event("#teach-photos", "drop", {"dataTransfer": drop})
    page.get_by_role("button", name="Review").click()
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("#news")).to_contain_text("digit 1 now has 13 photos")

    for name, new_name, said in (("digit 1", "one", "now called one"), ("digit 5", "digit 4", "now those of digit 4")):
        page.get_by_role("button", name=f"Rename {name}").click()
        page.keyboard.type(f"{new_name}\n")
        expect(page.locator("#news")).to_contain_text(said)
    page.get_by_role("button", name="Remove digit 0").click()
    expect(page.locator("#classes li")).to_have_count(4)
    assert next(iter(load(model_file).counts.items())) == ("one", 13)


def test_a_page_of_another_site_cannot_edit(page, start_server, model_file, server):
    served_folder, other_site = server
    (served_folder / "index.html").write_text("<p>Another site")
    address, before = start_server(model_file, "--allow-edits").address, model_file.read_bytes()
    page.goto(other_site)
    assert page.evaluate(POST_A_NAME, f"{address}remove") == 1
    assert model_file.read_bytes() == before
