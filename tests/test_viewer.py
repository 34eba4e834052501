"""The viewer in a real browser."""

import io
import shutil

import numpy as np
import pygltflib
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from dgsynergy.viewer.server import Viewer
from tests.conftest import TRIO

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
PATIENCE = 120_000  # milliseconds; the page is drawn without a GPU


@pytest.fixture(scope="module")
def viewer(model, trio_video):
    server = Viewer(model, trio_video, 0)
    yield server
    server.stop()


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--enable-unsafe-swiftshader"])
        page, outside = browser.new_page(viewport={"width": 1000, "height": 640}), []
        page.route(
            lambda url: url.startswith("http") and "//127.0.0.1:" not in url,
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        page.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        yield page
        browser.close()
        assert outside == []


def test_from_a_dropped_photo_to_its_glb(viewer, page, tmp_path):
    page.goto(viewer.address.replace("key=", "key=wrong"))
    expect(page.locator("iframe")).to_have_count(1)
    page.wait_for_function("document.ondrop !== null")
    page.evaluate(DROP, ["notes.jpg", [1, 2, 3]])
    expect(page.get_by_text("notes.jpg: not a picture")).to_be_visible()
    expect(page.get_by_role("button", name="Download GLB")).to_be_disabled()  # a wrong key shows no video

    name = "<img src=x> **三**.JPG"
    page.evaluate(DROP, [name, list(TRIO.read_bytes())])
    expect(page.get_by_text(f"{name}: 3 people")).to_be_visible()
    expect(page.get_by_text("Person 2, guessed:")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download GLB").click()
    assert len(pygltflib.GLTF2.load_binary(download.value.path()).skins) == 3
    stage = np.array(Image.open(io.BytesIO(page.screenshot(path=tmp_path / "viewer.png"))))[100:, :500, :3]
    assert (np.ptp(stage, axis=-1) > 20).mean() > 0.03  # coloured meshes on the white stage


def test_video_from_the_command_line_can_be_scrubbed(viewer, page):
    page.goto(viewer.address)
    expect(page.get_by_text("3 people, frame 0 at 0.00 s")).to_be_visible()
    page.get_by_role("slider").press("End")
    expect(page.get_by_text("3 people, frame 11 at 1.15 s")).to_be_visible()
