"""THuman2.0, THuman3.0, CustomHumans and X-Humans, in the folders that they are published in."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, UInt8
from PIL import Image
from scipy.spatial.transform import Rotation

from dgsynergy import OPEN_BODY
from dgsynergy.body.joints import JOINTS, POSE_FIELDS
from dgsynergy.body.posing import body_at
from dgsynergy.data.poses import to_front
from dgsynergy.data.scans import Scan, ScanFile
from dgsynergy.data.textured import reading, welded_mesh
from dgsynergy.errors import SetupError
from dgsynergy.io.folders import pictures_under
from dgsynergy.io.pickles import read_pickle

TEXTURE_SIDE = 2048  # scanners give up to 8192, which only costs memory and aliases
USUAL_SIZE, PLAUSIBLE_SIZES = 1.7, (1.2, 2.4)  # metres, for a scan whose unit is not known
_RELAXED_CURL = 0.35  # radians at each finger joint

# Each data set's scans by the end of their paths.
_PATTERNS = {
    "thuman2": r"/(\d{4})/\1\.obj",
    "thuman3": r"/\d+_\d+/mesh\.obj",
    "customhumans": r"/mesh-f\d+\.obj",
    "xhumans": r"/meshes_pkl/mesh-f\d+\.pkl",
}
FORMATS = tuple(_PATTERNS)


def _scan_paths(folder: Path) -> dict[str, list[Path]]:
    # X-Humans' own tool can leave copies in meshes_obj, under CustomHumans' names.
    files = [path for path in pictures_under(folder, {".obj", ".pkl"}) if path.parent.name != "meshes_obj"]
    found = {
        name: [path for path in files if re.search(f"{pattern}$", path.as_posix())]
        for name, pattern in _PATTERNS.items()
    }
    return {name: paths for name, paths in found.items() if paths}


def holds_scans(folder: Path) -> bool:
    return bool(_scan_paths(folder.resolve()))


def find_scans(folder: Path, format: str = "") -> list[ScanFile]:
    """In name order. Without a `format`, the layout tells it."""
    if format and format not in FORMATS:
        raise SetupError(f"unknown scan format {format!r}: choose one of {', '.join(FORMATS)}")
    if not folder.is_dir():
        raise SetupError(f"no folder of scans at {folder}")
    root = folder.resolve()
    found = {name: paths for name, paths in _scan_paths(root).items() if format in ("", name)}
    if not found:
        raise SetupError(f"no scans under {folder} in the layout of {format or ', '.join(FORMATS)}")
    if len(found) > 1:
        raise SetupError(f"{folder} holds both {' and '.join(found)}: give the folder of one")
    ((format, paths),) = found.items()
    return [
        ScanFile(path.relative_to(root).with_suffix("").as_posix(), person, read)
        for path, (person, read) in zip(paths, _FINDERS[format](root, paths), strict=True)
    ]


_Found = Iterator[tuple[str, Callable[[], Scan]]]


def _thuman2(root: Path, paths: list[Path]) -> _Found:
    """The fits are a download of their own, unpacked into the scans' folders or beside them."""
    beside = [path for path in sorted(root.parent.glob("*")) if re.search("smpl-?x", path.name.lower())]
    fits = {path.parent.name: path for folder in (*beside, root) for path in sorted(folder.rglob("smplx_param.pkl"))}
    for path in paths:
        if path.stem not in fits:
            raise SetupError(f"{path} has no {path.stem}/smplx_param.pkl to give its size: unpack the fits in {root}")
        yield path.stem, partial(_read_thuman2, path, fits[path.stem])  # who is who was not published


def _thuman3(root: Path, paths: list[Path]) -> _Found:
    for path in paths:  # 00024_1/00024_0006: the outer folder tells outfits apart
        yield f"{path.parent.parent.name}/{path.parent.name.partition('_')[0]}", partial(_read_thuman3, path)


def _customhumans(root: Path, paths: list[Path]) -> _Found:
    for path in paths:
        name, fit = path.parent.name, path.with_suffix(".json")
        fit = fit if fit.is_file() else path.parent.parent.parent / "smplx" / name / fit.name
        # 0383_00070_02_00061 is a running number, the person, the take and the frame.
        yield "_".join(name.split("_")[1:3]) or name, partial(_read_customhumans, path, fit)


def _xhumans(root: Path, paths: list[Path]) -> _Found:
    for path in paths:
        yield path.parent.parent.parent.parent.name, partial(_read_xhumans, path)


_FINDERS = {"thuman2": _thuman2, "thuman3": _thuman3, "customhumans": _customhumans, "xhumans": _xhumans}


def _read_thuman2(path: Path, fit_path: Path) -> Scan:
    scan = _read_obj(path)
    with reading(fit_path, "a THuman2.0 fit"):
        fit = read_pickle(fit_path)
        scale = np.asarray(fit["scale"], float).item()
        if not 0 < scale < np.inf:
            raise ValueError(f"its scale is {scale}")
        return _fitted(_scaled(scan, 1 / scale), fit, _pelvis(np.divide(fit["translation"], scale)))


def _read_thuman3(path: Path) -> Scan:
    """It has no fits and states no unit."""
    scan = _read_obj(path)
    size = np.ptp(scan.bounds, axis=0).max()
    return scan if PLAUSIBLE_SIZES[0] <= size <= PLAUSIBLE_SIZES[1] else _scaled(scan, USUAL_SIZE / size)


def _read_customhumans(path: Path, fit_path: Path) -> Scan:
    scan = _read_obj(path)
    if not fit_path.is_file():
        return scan
    with reading(fit_path, "a CustomHumans fit"):
        # Its authors' script ignores the root's parameters: scans are stored with the pelvis unturned at the origin.
        return _fitted(scan, json.loads(fit_path.read_bytes()) | {"global_orient": np.zeros(3)}, np.zeros(3))


def _read_xhumans(path: Path) -> Scan:
    atlas, fit_path = (
        path.with_name(path.name.replace("mesh", "atlas")),
        path.parents[1] / f"SMPLX/{path.stem}_smplx.pkl",
    )
    with reading(atlas, "an X-Humans texture"):
        texture = _texels(Image.fromarray(read_pickle(atlas)[::-1]))  # stored bottom row first
    with reading(path, "an X-Humans scan"):
        mesh = read_pickle(path)
        scan = Scan([welded_mesh(mesh["vertices"], mesh["faces"], mesh["uvs"].clip(1e-6, 1 - 1e-6), texture)])
    if not fit_path.is_file():
        return scan
    with reading(fit_path, "an X-Humans fit"):
        fit = read_pickle(fit_path)
        return _fitted(scan, fit, _pelvis(fit["transl"]))


def _read_obj(path: Path) -> Scan:
    import trimesh

    with reading(path, "a textured OBJ scan"):
        meshes = []
        for part in trimesh.load_scene(path, process=False).geometry.values():
            image = getattr(getattr(part.visual, "material", None), "image", None)
            if image is None or image.format is None:  # trimesh makes up a grey picture where it finds none
                raise ValueError("its .mtl file, or the texture that it names, is missing or damaged")
            meshes.append(welded_mesh(part.vertices, part.faces, part.visual.uv, _texels(image)))
        if not meshes:
            raise ValueError("it has no triangles")
        return Scan(meshes)


def _texels(image: Image.Image) -> UInt8[np.ndarray, "h w 4"]:
    image.thumbnail((TEXTURE_SIDE, TEXTURE_SIDE))
    return np.array(image.convert("RGB").convert("RGBA"))


def _scaled(scan: Scan, factor: float) -> Scan:
    return replace(scan, meshes=[replace(mesh, vertices=factor * mesh.vertices) for mesh in scan.meshes])


def _pelvis(transl: Float[np.ndarray, "..."]) -> Float[np.ndarray, "3"]:
    """For the mean body. Where the fit's own betas put it is known only to the licensed model."""
    return np.reshape(transl, 3) + body_at(Path(OPEN_BODY)).joint_template[0].numpy()


def _fitted(scan: Scan, fit: dict, pelvis: Float[np.ndarray, "3"]) -> Scan:
    """With its body, and turned to face +z."""
    pose = np.zeros((len(JOINTS), 3))
    for name in ("global_orient", "body_pose", *({"jaw_pose"} & fit.keys())):
        pose[POSE_FIELDS[name]] = np.reshape(fit[name], pose[POSE_FIELDS[name]].shape)
    # All three sets code their hands against the licensed model's mean hand or its PCA basis.
    for name, sign in (("left_hand_pose", -1), ("right_hand_pose", 1)):
        pose[POSE_FIELDS[name]][:-3, 2] = sign * _RELAXED_CURL
    low, high = scan.bounds
    if not (np.isfinite(pose).all() and ((low < pelvis) & (pelvis < high)).all()):
        raise ValueError("its body is not inside the scan")
    facing = to_front(torch.tensor(Rotation.from_rotvec(pose[0]).as_matrix()).float()).double().numpy()
    return replace(scan, pose=pose, pelvis=pelvis).moved(facing, np.zeros(3))
