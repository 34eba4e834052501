"""One browser tab. What it shows is sent to that tab alone."""

import html
import secrets
import tempfile
import threading
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import viser

from dgsynergy import Model, Scene, SetupError
from dgsynergy.body.joints import KEYPOINTS
from dgsynergy.io.digest import PACKAGE
from dgsynergy.render.colours import person_colours
from dgsynergy.render.overlay import draw_over
from dgsynergy.viewer.avatar_panel import AvatarPanel
from dgsynergy.viewer.shown import Shown
from dgsynergy.viewer.text import paragraphs

KEY_FILE = "dgsynergy.key"
SEEN, GUESSED = (40, 190, 90), (235, 50, 50)


class Page:
    def __init__(self, client: viser.ClientHandle, model: Model, first: Shown | None, key: str) -> None:
        self.client, self.model, self.first, self.key = client, model, first, key
        self.shown: Shown | None = None
        self.nodes: dict[str, Any] = {}
        self.lock, gui = threading.RLock(), client.gui
        gui.add_upload_button("Open a photo, a video or a result").on_upload(self._uploaded)
        self.status = gui.add_html(paragraphs("Or drop one on this page."))
        self.picture = gui.add_image(np.zeros((1, 1, 3), np.uint8), format="jpeg", visible=False)
        self.frame = gui.add_slider("Frame", 0, 1, 1, 0, visible=False)
        self.joints = gui.add_checkbox("Joints", True, hint="Green joints were seen, and red ones guessed")
        self.download = gui.add_button("Download GLB", disabled=True)
        self.avatars = AvatarPanel(client, model, self.lock, self._draw)
        self.guesses = gui.add_html("")
        script = html.escape(f"<script>{(PACKAGE / 'assets/viewer.js').read_text()}</script>")
        gui.add_html(f'<iframe hidden srcdoc="{script}"></iframe>')
        for control in (self.frame, self.joints):
            control.on_update(lambda _: self._draw())
        self.download.on_click(self._send_glb)

    def _uploaded(self, event: Any) -> None:
        upload = event.target.value
        if upload.name == KEY_FILE:
            # Any web page can reach a local port, so the command line's file waits for the printed address's key.
            if self.first is not None and secrets.compare_digest(upload.content, self.key.encode()):
                self._show(self.first)
            return
        self.status.content = paragraphs(f"Working on {upload.name}")
        with tempfile.TemporaryDirectory(prefix="dgsynergy-") as folder:
            path = Path(folder, "upload" + PureWindowsPath(upload.name).suffix[:8])
            try:
                path.write_bytes(upload.content)
                self._show(Shown(self.model, path, upload.name))
            except (ValueError, SetupError, OSError) as error:
                self.status.content = paragraphs(str(error).replace(str(path), upload.name))

    def _show(self, shown: Shown) -> None:
        with self.lock:
            self.shown, centre, camera = shown, shown.centre(), self.client.camera
            self.frame.max, self.frame.visible = max(shown.frames - 1, 1), shown.frames > 1
            self.frame.value = 0  # type: ignore[misc]
            camera.position, camera.look_at = centre + np.array([2.5, -1.0, -3.2]), centre
            camera.up_direction, camera.fov = (0, -1, 0), 0.75
            self.avatars.offer(shown)  # which draws the page
            self.download.disabled = False

    def _draw(self) -> None:
        with self.lock, self.client.atomic():
            if self.shown is None:
                return
            frame = min(self.frame.value, self.shown.frames - 1)
            scene, picture = self.shown.scene(frame), self.shown.picture(frame)
            self.picture.visible = picture is not None
            if picture is not None:
                scale = picture.shape[0] / scene.size[0]
                camera = np.diag([scale, scale, 1]) @ scene.intrinsics
                self.picture.image = draw_over(picture, scene.vertices, scene.faces, camera, scene.ids)
            when = f", frame {frame} at {scene.time:.2f} s" if self.shown.frames > 1 else ""
            self.status.content = paragraphs(
                f"{self.shown.name}: {len(scene)} {'person' if len(scene) == 1 else 'people'}{when}"
            )
            self._draw_bodies(scene[:0] if self.avatars.on_stage else scene)

    def _draw_bodies(self, scene: Scene) -> None:
        stage, stale, lines = self.client.scene, dict(self.nodes), []
        for person, colour in zip(scene, person_colours(scene.ids), strict=True):
            name, seen = f"/person_{person.ids}", person.visibility > 0.5
            opacity = 0.6 if self.joints.value else None
            self.nodes[name] = stage.add_mesh_simple(
                name, person.vertices, scene.faces, color=tuple(colour), opacity=opacity
            )
            stale.pop(name, None)
            if self.joints.value:
                colours = np.where(seen[:, None], SEEN, GUESSED).astype(np.uint8)
                dots = stage.add_point_cloud(
                    f"{name}_joints",
                    person.keypoints3d,
                    colours,
                    point_size=0.03,
                    point_shape="circle",
                    precision="float32",
                )
                self.nodes[dots.name] = dots
                stale.pop(dots.name, None)
            guessed = [KEYPOINTS[k].replace("_", " ") for k in np.flatnonzero(~seen)]
            lines.append(f"Person {person.ids}, guessed: {', '.join(guessed) or 'nothing'}")
        for name in stale:
            self.nodes.pop(name).remove()
        self.guesses.content = paragraphs(*lines)

    def _send_glb(self, _: Any) -> None:
        with self.lock:
            if self.shown is not None:
                self.client.send_file_download(f"{self.shown.name}.glb", self.shown.glb(), save_immediately=True)
