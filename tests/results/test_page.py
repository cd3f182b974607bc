"""`report.html` in a real browser."""

import pytest

from fscil_plugins import grid

LONG_NAME = "A_method_with_a_very_long_name_that_has_no_place_to_break_" * 2
PHONE = {"width": 375, "height": 700}


@pytest.mark.slow
def test_twelve_methods_can_be_read_picked_out_and_enlarged_on_a_phone(page, features, tmp_path):
    tables = {"axes": {"plugins": [f"m{number}=np" for number in range(12)]}, "report": {"names": {"m3": LONG_NAME}}}
    grid(tables, out=tmp_path, dataset=features, base=6, ways=2)
    page.set_viewport_size(PHONE)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    number = page.locator("table").first.locator("tr", has_text=LONG_NAME).locator("td").first.bounding_box()
    assert number["x"] + number["width"] <= PHONE["width"]

    page.get_by_role("radio", name="m5").check()
    opacities = "all => [...new Set(all.map(one => getComputedStyle(one).opacity))]"
    assert page.locator("[id^=curve-5-]").evaluate_all(opacities) == ["1"]
    assert page.locator("[id^=curve-11-]").evaluate_all(opacities) == ["0.13"]

    picture = page.locator(".picture").first
    picture.click()
    assert picture.locator("svg").first.bounding_box()["width"] > 1.5 * PHONE["width"]
    picture.click()
    assert picture.locator("svg").first.bounding_box()["width"] < PHONE["width"]
