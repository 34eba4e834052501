"""The viewer's server, on loopback only."""

import secrets
from pathlib import Path
from typing import Any

import viser

from dgsynergy import Model
from dgsynergy.viewer.page import Page
from dgsynergy.viewer.shown import Shown


class Viewer(viser.ViserServer):
    def __init__(self, model: Model, path: Path | None, port: int) -> None:
        first, key = Shown(model, path, path.name) if path else None, secrets.token_urlsafe(16)
        super().__init__("127.0.0.1", port, "dgsynergy", verbose=False)
        self.address = f"http://127.0.0.1:{self.get_port()}/?key={key}"
        self.gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
        self.gui.main_panel.dock_right()
        self.scene.set_up_direction("-y")

        @self.on_client_connect
        def open_page(client: viser.ClientHandle) -> None:
            Page(client, model, first, key)

    def request_share_url(self, *_: Any, **__: Any) -> None:
        """viser would open a public tunnel for any page that asked."""
