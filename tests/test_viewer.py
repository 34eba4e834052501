"""The viewer in a real browser."""

import io
import shutil
import time

import numpy as np
import pygltflib
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from plyfile import PlyData

from dgsynergy import ImageError, Model
from dgsynergy.viewer.server import Viewer
from tests.conftest import TRIO
from tests.stand_in import BLUE, RED, stand_in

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
    expect(page.get_by_role("button", name="Make avatar")).to_be_hidden()


def wait_for_the_stand_in(page, path):
    """Its red chest above its blue legs."""
    deadline = time.monotonic() + PATIENCE / 1000
    while time.monotonic() < deadline:
        stage = np.array(Image.open(io.BytesIO(page.screenshot(path=path))), int)[:, :500, :3]
        red, blue = ((np.abs(stage - colour).max(-1) < 45).nonzero()[0] for colour in (RED, BLUE))
        if min(len(red), len(blue)) > 2000 and red.mean() < blue.mean():
            return
    pytest.fail(f"no upright avatar in {path}")


def test_avatar_of_the_chosen_person(viewer, page, monkeypatch, tmp_path):
    def avatar(model, image, *, person):
        if person is None:
            raise ImageError(f"{image}: too hidden")
        return stand_in(model(image)[person], discs=5000)

    def choose(old, new):
        page.locator(f"input[value='{old}']:visible").click()
        page.get_by_role("option", name=new, exact=True).click()

    monkeypatch.setattr(Model, "avatar", avatar)
    page.goto(viewer.address.replace("key=", "key=wrong"))
    page.wait_for_function("document.ondrop !== null")
    page.evaluate(DROP, ["us.jpg", list(TRIO.read_bytes())])
    page.get_by_role("button", name="Make avatar").click()
    expect(page.get_by_text("us.jpg: too hidden")).to_be_visible()
    choose("Largest", "2 (no. 2 from the left)")
    page.get_by_role("button", name="Make avatar").click()
    expect(page.get_by_text("Avatar of person 2")).to_be_visible()
    wait_for_the_stand_in(page, tmp_path / "splats.png")
    choose("Splats", "Bodies")
    expect(page.get_by_text("Person 2, guessed:")).to_be_attached()
    choose("Bodies", "Mesh")
    expect(page.get_by_text("Person 2, guessed:")).not_to_be_attached()
    wait_for_the_stand_in(page, tmp_path / "mesh.png")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download avatar .ply").click()
    assert download.value.suggested_filename == "us.jpg.person_2.avatar.ply"
    assert PlyData.read(download.value.path())["vertex"].count == 5000

    page.evaluate(DROP, ["next.jpg", list(TRIO.read_bytes())])
    expect(page.get_by_text("Person 2, guessed:")).to_be_attached()
    expect(page.get_by_role("button", name="Download avatar .ply")).to_be_hidden()
