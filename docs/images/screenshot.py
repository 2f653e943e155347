"""Remake report.png from the simulated hospital: `.venv/bin/python docs/images/screenshot.py`."""

import io
import shutil
import time
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from monitor.config import Settings
from monitor.demo.hospital import Hospital
from monitor.outputs.report import model_page
from monitor.replay import replay

WIDTH = 1040


def main() -> None:
    hospital = Hospital(time.time())
    with replay(hospital.history(), Settings.model_validate(hospital.settings)) as done:
        assessment = done.assessment.model_copy(update={"simulated": True})
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 1200}, device_scale_factor=1.5)
        page.set_content(model_page(assessment, "simulated-readmission", None).html)
        height = page.locator("figcaption").first.evaluate("node => node.getBoundingClientRect().bottom")
        shot = page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": height + 8})
    small = Image.open(io.BytesIO(shot)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3)
    small.save(Path(__file__).with_name("report.png"), optimize=True)


if __name__ == "__main__":
    main()
