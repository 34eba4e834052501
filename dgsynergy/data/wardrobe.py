"""Dressed, textured people on the open body, from MakeHuman garments, hair and skins."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Int, UInt8
from PIL import Image
from scipy.spatial import KDTree
from torch import Tensor

from dgsynergy import OPEN_BODY
from dgsynergy.body.model import Skeleton, blend, rotate, skin
from dgsynergy.data.augment import random_patch
from dgsynergy.errors import SetupError
from dgsynergy.render.raster import Mesh, vertex_normals

TEXTURE = 128
LOOSEST = 0.06  # metres
Texture = UInt8[np.ndarray, "h w 4"]
# Heights on the body at rest, in metres.
THIGH, WAIST, ARMPIT, NECK = -0.54, -0.33, -0.04, 0.1


@dataclass(frozen=True)
class Piece:
    """A skinned mesh that follows the body's shape."""

    template: Float[Tensor, "V 3"]
    directions: Float[Tensor, "V 3 20"]
    weights: Float[Tensor, "V 55"]
    faces: Int[np.ndarray, "F 3"]
    uv: Float[np.ndarray, "F 3 2"]
    texture: Texture
    hides: Bool[np.ndarray, " body_faces"]
    outward: Float[np.ndarray, "V 3"]  # away from the skin

    @cached_property
    def centres(self) -> Float[np.ndarray, "F 3"]:
        return self.template.numpy()[self.faces].mean(1)

    @cached_property
    def slot(self) -> str:
        low, high = self.template[:, 1].aminmax()
        if low > NECK:
            return "hat"
        if high < THIGH:
            return "shoes"
        return "bottom" if high < -0.1 else "suit" if low < THIGH else "top"


class Wardrobe:
    def __init__(self, folder: Path, patterns: list[UInt8[np.ndarray, "h w 3"]]) -> None:
        self.patterns = patterns
        self.skins = [_texture(path, 4 * TEXTURE) for path in sorted((folder / "skins").glob("*.webp"))]
        if not self.skins:
            raise SetupError(f"no skins in {folder / 'skins'}")
        with np.load(OPEN_BODY) as file:
            kept, self.maps = file["makehuman_index"], torch.from_numpy(file["makehuman_maps"])
            helpers = np.setdiff1d(np.arange(len(kept) + len(file["helper_template"])), kept)
            template, directions, weights = (
                torch.from_numpy(
                    np.concatenate([file[ours], file[f"helper_{theirs}"]])[np.argsort(np.r_[kept, helpers])]
                ).float()
                for ours, theirs in (("v_template", "template"), ("shapedirs", "shapedirs"), ("weights", "weights"))
            )
            faces = kept[file["f"]]
            outward = vertex_normals(template.double().numpy(), faces.astype(np.int32))
            outward /= np.linalg.norm(outward, axis=1, keepdims=True).clip(1e-12)
            self.body = Piece(
                template, directions, weights, faces, file["vt"][file["ft"]], self.skins[0], np.zeros(0), outward
            )
        self.skin = KDTree(template[kept]), outward[kept]
        self.pieces: dict[str, list[Piece]] = defaultdict(list)
        for path in sorted(folder.glob("*/*/*.mhclo")):
            piece = self._fit(path)
            self.pieces["hair" if path.parent.parent.name == "hair" else piece.slot].append(piece)

    def dress(
        self, skeleton: Skeleton, shape: Tensor, pelvis: Tensor, owner: int, rng: np.random.Generator
    ) -> list[Mesh]:
        """One person in a random outfit."""
        meshes: list[Mesh] = []

        def add(piece: Piece, parts: list[tuple[np.ndarray, Texture]]) -> None:
            vertices = (skin(blend(piece.template, piece.directions, shape), piece.weights, skeleton) + pelvis).numpy()
            meshes.extend(Mesh(vertices, piece.faces[part], texture, piece.uv[part], owner) for part, texture in parts)

        sleeve = rng.uniform(0.17, 0.45) if rng.random() < 0.35 else 1.0
        hem = rng.uniform(-0.95, -0.6) if rng.random() < 0.25 else -2.0

        def uncut(piece: Piece) -> np.ndarray:
            x, y, _ = piece.centres.T
            return (np.abs(x) < sleeve) & (y > hem)

        shown = np.ones(len(self.body.faces), bool)
        outfit = [["suit"], ["top", "bottom"], ["bottom"], []][rng.choice(4, p=[0.55, 0.2, 0.07, 0.18])]
        extras = [slot for slot, share in (("shoes", 0.85), ("hair", 0.9), ("hat", 0.15)) if rng.random() < share]
        for slot in outfit + extras:
            if not self.pieces[slot]:
                continue
            piece = self.pieces[slot][rng.integers(len(self.pieces[slot]))]
            if slot in extras:
                texture = _tinted(piece.texture, rng) if slot == "hair" else self._dyed(piece.texture, rng)
                add(piece, [(np.ones(len(piece.faces), bool), texture)])
                shown &= ~piece.hides
            else:
                upper, kept = piece.centres[:, 1] > WAIST, uncut(piece)
                piece = self._loosened(piece, rng)
                add(piece, [(kept & half, self._dyed(piece.texture, rng)) for half in (upper, ~upper)])
                shown &= ~(piece.hides & uncut(self.body))

        # Close-fitting sportswear lies under everything, so that nobody is ever undressed.
        x, y, _ = self.body.centres.T
        top = (
            (y > WAIST)
            & (y < NECK)
            & ((y < ARMPIT) | (np.abs(x) < (0.15 if "suit" in outfit else rng.uniform(0.13, 0.6))))
        )
        shorts = (y <= WAIST) & (y > (THIGH if outfit else rng.choice([THIGH, -0.7, -1.15])))
        plain = np.full((TEXTURE, TEXTURE, 4), 255, np.uint8)
        parts = [(shown & part, self._dyed(plain, rng, always=True)) for part in (top, shorts)]
        add(self.body, [*parts, (shown & ~top & ~shorts, self.skins[rng.integers(len(self.skins))])])
        return meshes

    def _loosened(self, piece: Piece, rng: np.random.Generator) -> Piece:
        """MakeHuman's garments cling, and real ones hang."""
        waves = np.sin(piece.template.numpy() @ rng.normal(0, 6, (3, 3)) + rng.uniform(0, 7, 3)).mean(1)
        ease = LOOSEST * rng.random() ** 2 * (1 + waves[:, None]) / 2
        return replace(piece, template=piece.template + torch.from_numpy(ease * piece.outward).float())

    def _dyed(self, texture: Texture, rng: np.random.Generator, *, always: bool = False) -> Texture:
        """The garment's own seams and folds in another colour or pattern."""
        kind = rng.uniform(0.25 if always else 0, 1)
        if kind < 0.25:
            return texture
        grey = texture[..., 1:2].astype(np.float32) + 30
        colour = 255 * rng.random() ** 1.3 * (1 - rng.random() ** 1.5 * rng.random(3)) + np.zeros((1, 1, 3))
        if kind > 0.7:
            pattern = random_patch(self.patterns[rng.integers(len(self.patterns))], texture.shape[:2], rng)
            colour = colour + rng.uniform(0.3, 1) * (pattern - colour)
        dyed = np.sqrt(grey / grey.mean()) * colour.astype(np.float32)
        return np.dstack([dyed.clip(0, 255).astype(np.uint8), texture[..., 3]])

    def _fit(self, path: Path) -> Piece:
        """Each garment vertex is a weighted sum of three body vertices, plus an offset in decimetres."""
        rows, hidden, section = [], np.zeros(len(self.body.template), bool), ""
        for words in map(str.split, path.read_text(encoding="utf-8-sig").splitlines()):
            if words and words[0] in ("verts", "delete_verts"):
                section = words[0]
            elif words and words[0].isdigit() and section == "verts":
                rows.append(words if len(words) == 9 else [*words[:1] * 3, *"100000"])
            elif words and words[0].isdigit():
                for span in " ".join(words).replace(" - ", "-").split():
                    hidden[int(span.split("-")[0]) : int(span.split("-")[-1]) + 1] = True
        table = torch.from_numpy(np.array(rows, np.float32))
        anchors, shares, offsets = table[:, :3].long(), table[:, 3:6], table[:, 6:] / 10
        weights = (self.body.weights[anchors] * shares.clamp(min=1e-3)[..., None]).sum(1)
        weights /= weights.sum(1, keepdim=True)
        template = (self.body.template[anchors] * shares[..., None]).sum(1)
        template += rotate(torch.einsum("vj,jab->vab", weights, self.maps), offsets)
        directions = (self.body.directions[anchors] * shares[..., None, None]).sum(1)
        faces, uv = _read_obj(next(path.parent.glob("*.obj")))
        texture = _texture(path.with_name("diffuse.webp"), TEXTURE)
        outward = self.skin[1][self.skin[0].query(template, 24)[1]].mean(1)
        return Piece(template, directions, weights, faces, uv, texture, hidden[self.body.faces].all(1), outward)


def _tinted(texture: Texture, rng: np.random.Generator) -> Texture:
    gain = rng.uniform(0.3, 1.5)
    return cv2.multiply(texture, (gain, gain * rng.uniform(0.85, 1), gain * rng.uniform(0.7, 1), 1))


def _texture(path: Path, side: int) -> Texture:
    with Image.open(path) as image:
        return cv2.resize(np.array(image.convert("RGBA")), (side, side), interpolation=cv2.INTER_AREA)


def _read_obj(path: Path) -> tuple[Int[np.ndarray, "F 3"], Float[np.ndarray, "F 3 2"]]:
    """Triangles in the file's own vertex order, which mesh libraries change at texture seams."""
    coordinates, triangles = [], []
    for kind, *words in filter(None, map(str.split, path.read_text(encoding="utf-8-sig").splitlines())):
        if kind == "vt":
            coordinates.append(words[:2])
        elif kind == "f":
            corners = [word.split("/")[:2] for word in words]
            triangles += [[corners[0], corners[k], corners[k + 1]] for k in range(1, len(corners) - 1)]
    indices = np.array(triangles, np.int32) - 1
    return indices[..., 0], np.array(coordinates, np.float32)[indices[..., 1]]
