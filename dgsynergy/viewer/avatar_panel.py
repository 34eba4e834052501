"""The controls that make, show and download the avatar of someone in a photo."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import TYPE_CHECKING, Any

import numpy as np
import viser

from dgsynergy import Model, SetupError
from dgsynergy.io.folders import AVATAR_SUFFIXES, avatar_name
from dgsynergy.viewer.shown import Shown
from dgsynergy.viewer.text import paragraphs

if TYPE_CHECKING:
    from dgsynergy.avatar.result import Avatar

LARGEST, SPLATS, MESH, BODIES = "Largest", "Splats", "Mesh", "Bodies"
_MAGNIFIED = 100  # viser sends covariances as float16, too coarse for square millimetres counted in square metres


class AvatarPanel:
    def __init__(self, client: viser.ClientHandle, model: Model, lock: RLock, redraw: Callable[[], None]) -> None:
        self.client, self.model, self.lock, self.redraw = client, model, lock, redraw
        self.shown: Shown | None = None
        self.avatar: Avatar | None = None
        self.node: Any = None
        gui = client.gui
        with gui.add_folder("Avatar", visible=False) as self.folder:
            self.person: Any = gui.add_dropdown("Person", [LARGEST])
            self.make = gui.add_button("Make avatar")
            self.status = gui.add_html("")
            self.look: Any = gui.add_dropdown("Show", [SPLATS, MESH, BODIES])
            self.downloads = [gui.add_button(f"Download avatar .{kind}") for kind in AVATAR_SUFFIXES]
        self.make.on_click(self._make)
        self.look.on_update(lambda _: self._draw())
        for kind, button in zip(AVATAR_SUFFIXES, self.downloads, strict=True):
            button.on_click(partial(self._send, kind))

    @property
    def on_stage(self) -> bool:
        return self.node is not None

    def offer(self, shown: Shown) -> None:
        """Forgets the last avatar. Videos and saved results hold no photo to make one from."""
        order = shown.result.boxes[:, ::2].sum(1).argsort() if shown.photo else []
        people = [f"{row} (no. {place} from the left)" for place, row in enumerate(order, 1)]
        self.shown, self.folder.visible, self.status.content = shown, bool(people), ""
        self.person.options, self.person.value = [LARGEST, *people], LARGEST
        self._hold(None)

    def _hold(self, avatar: "Avatar | None") -> None:
        self.avatar = avatar
        for control in (self.look, *self.downloads):
            control.visible = avatar is not None
        self._draw()

    def _make(self, _: Any) -> None:
        with self.lock:
            if self.shown is None or self.shown.photo is None:
                return
            person = None if self.person.value == LARGEST else int(self.person.value.split()[0])
            self.make.disabled, self.status.content = True, paragraphs("Working on the avatar")
            try:
                avatar = self.model.avatar(self.shown.photo, person=person)
            except (ValueError, SetupError, OSError) as error:
                self.status.content = paragraphs(str(error).replace(str(self.shown.photo), self.shown.name))
                return
            finally:
                self.make.disabled = False
            camera = self.client.camera
            camera.position = avatar.pelvis * (1 - 3 / np.linalg.norm(avatar.pelvis))  # from the photo's side
            camera.look_at, camera.up_direction = avatar.pelvis, (0, -1, 0)
            if self.look.value == BODIES:
                self.look.value = SPLATS
            self._hold(avatar)
            self.status.content = paragraphs(f"Avatar of person {avatar.person.ids}")

    def _draw(self) -> None:
        with self.lock:
            if self.node is not None:
                self.node.remove()
            self.node, stage = None, self.client.scene
            if self.avatar is not None and self.look.value == SPLATS:
                means, axes, opacities, colours = (part.detach().numpy() for part in self.avatar.gaussians)
                means, axes = means * _MAGNIFIED, axes * _MAGNIFIED
                self.node = stage.add_gaussian_splats(
                    "/avatar_splats", means, axes @ axes.mT, colours, opacities[:, None], scale=1 / _MAGNIFIED
                )
            elif self.avatar is not None and self.look.value == MESH:
                self.node = stage.add_glb("/avatar_mesh", _content(self.avatar, "glb"), wxyz=(0, 1, 0, 0))  # y is up
            self.redraw()

    def _send(self, kind: str, _: Any) -> None:
        with self.lock:
            if self.shown is not None and self.avatar is not None:
                name = avatar_name(self.shown.name, int(self.avatar.person.ids), kind)
                self.client.send_file_download(name, _content(self.avatar, kind), save_immediately=True)


def _content(avatar: "Avatar", kind: str) -> bytes:
    with TemporaryDirectory(prefix="dgsynergy-") as folder:
        return avatar.save(Path(folder, f"avatar.{kind}")).read_bytes()
