"""The page in a real browser, with awkward files, two tabs, an impatient hand and a bad connection."""

import io

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from playwright.sync_api import expect

from fscil_plugins import load
from helpers import PHOTO, THUMBNAIL, write_digits
from serving import choose

pytestmark = [pytest.mark.network, pytest.mark.slow]

expect.set_options(timeout=60_000)


@pytest.fixture
def served(page, start_server, model_file, folder):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    server = start_server(model_file, "--allow-edits", "--photos", folder)
    page.goto(server.address)
    expect(page.locator("#classes li")).to_have_count(6)
    yield server
    assert not errors


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def review(page, name):
    page.get_by_label("Name", exact=True).fill(name)
    press(page, "Review")
    expect(page.locator("#review")).to_be_visible()


def drop(page, place, path):
    """Drop a file or a folder as the system does, since a script can't make a folder's entry."""
    page.locator(place).scroll_into_view_if_needed()
    box = page.locator(place).bounding_box()
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 9, "y": box["y"] + 9, "data": data})


def test_a_card_is_corrected_and_the_photo_is_seen_moved_and_removed(page, served, model_file, folder):
    choose(page, "Choose photos", [folder / "test/digit 2/012.png", folder / "test/digit 3/013.png"])
    press(page, "Correct 012.png")
    page.keyboard.type("digit 5\n")
    expect(page.locator("#predictions strong").first).to_have_text("Learned as digit 5")
    expect(page.locator("#predictions li")).to_have_count(2)

    press(page, "Photos of digit 5")
    expect(page.locator(".learned img")).to_have_count(13)
    press(page, "Move 012.png to another class")
    page.keyboard.type("digit 2\n")
    expect(page.locator(".learned figure")).to_have_count(12)
    press(page, "Remove the photo 000.png")
    expect(page.locator(".learned figure")).to_have_count(11)
    assert list(load(model_file).counts.values()) == [12, 12, 13, 12, 12, 11]


def test_a_dropped_folder_with_heic_tiff_and_a_broken_file(page, served, tmp_path, model_file):
    pillow_heif.register_heif_opener()
    dropped = write_digits(tmp_path / "dropped", {"deeper": 7}, 0, 2)
    for name in ("a.heic", "b.tiff"):
        THUMBNAIL.save(dropped / name)
    for name in ("broken.jpg", ".DS_Store"):
        (dropped / name).write_bytes(b"litter")

    drop(page, "#predict-photos", dropped)
    expect(page.locator("#predictions li")).to_have_count(5)
    expect(page.locator("#predictions .unreadable")).to_contain_text("broken.jpg can't be read")
    for name in ("a.heic", "b.tiff"):
        expect(page.locator(f"#predictions img[alt='{name}']")).to_have_js_property("naturalWidth", 96)

    drop(page, "#teach-photos", dropped)
    expect(page.locator("#shots li")).to_have_count(5)
    review(page, "new")
    expect(page.locator("#shots li").nth(2)).to_contain_text("left out")
    press(page, "Accept")
    expect(page.locator("#news")).to_contain_text("new now has 4 photos")


def test_twenty_photos_from_a_phone_are_one_edit_that_shows_progress(page, served, tmp_path, model_file):
    grain = np.random.default_rng(0).integers(-12, 12, (3024, 4032, 3))
    pixels = (np.asarray(PHOTO.resize((4032, 3024))) + grain).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=95)
    files = [tmp_path / f"IMG_{number:04}.jpg" for number in range(20)]
    for file in files:
        file.write_bytes(jpeg.getvalue() + file.name.encode())
    assert sum(file.stat().st_size for file in files) > 64 * 2**20

    choose(page, "Choose its photos", files)
    review(page, "temple")
    held = []
    page.route("**/classes", lambda route: held.append(route) if route.request.method == "POST" else route.continue_())
    press(page, "Accept")
    expect(page.locator("#working")).to_be_visible()
    expect(page.get_by_role("button", name="Discard")).to_be_disabled()
    while not held:
        page.wait_for_timeout(50)
    held[0].continue_()
    expect(page.locator("#news")).to_contain_text("temple now has 20 photos")
    expect(page.locator("#working")).to_be_hidden()
    assert served.client.get("status").json()["edits_to_undo"] == 1


def test_more_photos_than_one_request_takes(page, served, tmp_path):
    choose(page, "Choose its photos", sorted(write_digits(tmp_path / "many", {"7": 7}, 0, 70).rglob("*.png")))
    review(page, "seven")
    press(page, "Accept")
    expect(page.locator("#news")).to_contain_text("seven now has 70 photos")


def test_a_review_marks_the_doubtful_photos_and_not_their_namesakes(page, served, tmp_path):
    files = sorted(write_digits(tmp_path / "new", {"7": 7}, 0, 4).rglob("*.png"))
    for number, stray in enumerate([THUMBNAIL, THUMBNAIL.rotate(180)]):
        stray.save(tmp_path / f"{number:03}.png")
        files.append(tmp_path / f"{number:03}.png")
    choose(page, "Choose its photos", files)
    review(page, "seven")
    expect(page.locator("#shots small")).to_have_text([""] * 4 + ["out of place"] * 2)


def test_a_stale_tab_is_refused_and_recovers(page, served, model_file):
    press(page, "Remove digit 0")
    expect(page.locator("#classes li")).to_have_count(5)
    served.client.post("rename", data={"name": "digit 1", "new_name": "from another tab"})
    press(page, "Undo")
    expect(page.locator("#error")).to_contain_text("changed elsewhere")
    expect(page.locator("#classes li").first).to_contain_text("from another tab")
    press(page, "Undo")
    expect(page.locator("#classes li").first).to_contain_text("digit 1")
    press(page, "Redo")
    expect(page.locator("#classes li").first).to_contain_text("from another tab")


@pytest.mark.parametrize("is_edit_quicker", [False, True])
def test_a_double_click_acts_once(page, served, is_edit_quicker):
    for digit in range(3):
        served.client.post("remove", data={"name": f"digit {digit}"})
    page.reload()
    for count in (1, 2):
        page.get_by_role("button", name="Undo").hover()
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        if is_edit_quicker:
            expect(page.locator("#classes li")).to_have_count(4)
            expect(page.get_by_role("button", name="Undo")).to_be_enabled()
    press(page, "Remove digit 5")  # This waits for whatever the clicks have started.
    expect(page.locator("#news")).to_contain_text("Removed digit 5")
    expect(page.locator("#classes li")).to_have_count(3)


def test_an_edit_whose_answer_is_lost_is_made_once_and_reported_as_made(page, served, model_file):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    for digit in range(2):
        served.client.post("remove", data={"name": f"digit {digit}"})
    page.reload()
    expect(page.locator("#classes li")).to_have_count(4)
    page.route("**/undo", lose_the_answer, times=1)
    page.route("**/status", lambda route: route.fulfill(status=500))
    press(page, "Undo")
    expect(page.locator("#news")).to_contain_text("Took back removing digit 1")
    expect(page.locator("#error")).to_be_empty()
    expect(page.locator("#classes li")).to_have_count(5)
    assert len(load(model_file).classes) == 5
