"""The command's proof sheet, in a real browser."""

import shutil
from pathlib import Path

from playwright.sync_api import expect

from comfy_host import EXAMPLE
from diffbody_ops.cli import main

CHART = "Size,Chest,Waist,Hips\n<i>M</i> #1,100,88,100\n5XL,145,140,140\nnone,185,50,190\n"


def test_failed_and_doubtful_results_come_first_and_names_stay_text(
    browser, models, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DIFFBODY_MODELS", str(models.folder))
    shutil.copy(EXAMPLE, "a&b.png")
    Path("chart.csv").write_text(CHART)
    assert main(["edit", "a&b.png", "-o", "out", "--size-chart", "chart.csv", "--sheet"]) == 1

    with browser.new_context() as context:
        page = context.new_page()
        page.goto((tmp_path / "out" / "sheet.html").as_uri())
        expect(page.locator(".result .title")).to_have_text(["none", "5XL", "<i>M</i> #1"])
        failed, large, plain = page.locator(".result").all()
        expect(failed).to_contain_text("out of range")
        expect(large).to_contain_text("stretches the clothes")
        expect(plain).to_contain_text("Chest 100, waist 88, hips 100 cm")
        plain.scroll_into_view_if_needed()
        expect(plain.locator("img")).to_have_js_property("naturalWidth", 272)
        plain.locator("a").click()
        expect(page.locator("body > img")).to_have_js_property("naturalHeight", 400)
