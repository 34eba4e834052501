"""How far one surface is from another, and one picture from another."""

import numpy as np
import roma
import torch
from jaxtyping import Float
from scipy.spatial import KDTree

from dgsynergy.io.images import Picture
from dgsynergy.perceptual import Features, Lpips
from dgsynergy.render.raster import Mesh

SAMPLES = 100_000
NEAR = 0.01  # metres, for the f-score
_ICP_POINTS, _ICP_STEPS, _ICP_SETTLED = 2000, 50, 1e-5


class Samples:
    """Points spread evenly over meshes, in random order, with their faces' normals."""

    def __init__(self, meshes: list[Mesh], seed: int, count: int = SAMPLES) -> None:
        import trimesh

        vertices, triangles = trimesh.util.append_faces([m.vertices for m in meshes], [m.faces for m in meshes])
        whole = trimesh.Trimesh(vertices, triangles, process=False)
        points, faces = trimesh.sample.sample_surface(whole, count, seed=seed)[:2]
        self.points: Float[np.ndarray, "n 3"] = np.asarray(points)
        self.normals: Float[np.ndarray, "n 3"] = whole.face_normals[faces]
        # Points that lie on a surface are searched twice as fast without SciPy's shrunken cells.
        self.tree = KDTree(self.points, leafsize=32, compact_nodes=False, balanced_tree=False)


def register(guess: Samples, truth: Samples) -> tuple[float, Float[np.ndarray, "3 3"], Float[np.ndarray, "3"]]:
    """ICP's scale, rotation and shift from guess to truth. Pairs run both ways, or shrinking would pay."""
    scale = float(np.sqrt(truth.points.var(0).sum() / guess.points.var(0).sum()))
    rotation, shift = np.eye(3), truth.points.mean(0) - scale * guess.points.mean(0)
    ours, theirs = guess.points[:_ICP_POINTS], truth.points[:_ICP_POINTS]
    moved = np.full_like(ours, np.inf)
    for _ in range(_ICP_STEPS):
        before, moved = moved, scale * ours @ rotation.T + shift
        if np.abs(moved - before).max() < _ICP_SETTLED:
            break
        sources = np.vstack([ours, guess.points[guess.tree.query((theirs - shift) @ rotation / scale)[1]]])
        targets = np.vstack([truth.points[truth.tree.query(moved)[1]], theirs])
        fit = roma.rigid_points_registration(torch.tensor(sources), torch.tensor(targets), compute_scaling=True)
        rotation, shift, scale = fit[0].numpy(), fit[1].numpy(), float(fit[2])
    return scale, rotation, shift


def surface_scores(
    guess: Samples, truth: Samples, scale: float, rotation: Float[np.ndarray, "3 3"], shift: Float[np.ndarray, "3"]
) -> dict[str, float]:
    """With the guess moved as given. Distances are unsquared and from point to point."""
    to_truth, in_truth = truth.tree.query(scale * guess.points @ rotation.T + shift)
    to_guess, in_guess = guess.tree.query((truth.points - shift) @ rotation / scale)
    to_guess, normals = scale * to_guess, guess.normals @ rotation.T
    cosines = (normals * truth.normals[in_truth]).sum(1), (normals[in_guess] * truth.normals).sum(1)
    precision, recall = (to_truth < NEAR).mean(), (to_guess < NEAR).mean()
    return {
        "to_scan_cm": float(100 * to_truth.mean()),
        "from_scan_cm": float(100 * to_guess.mean()),
        "normal_consistency": float(np.mean([np.abs(side).mean() for side in cosines])),
        "f_score": float(200 * precision * recall / max(precision + recall, 1e-12)),
    }


class TruePicture:
    def __init__(self, pixels: Picture, lpips: Lpips | None) -> None:
        self.pixels, self.lpips = pixels, lpips
        self.features = _features(lpips, pixels) if lpips else []

    def scores(self, guess: Picture) -> dict[str, float | None]:
        from skimage.metrics import structural_similarity

        error = np.square(guess / 255 - self.pixels / 255).mean()
        ssim = structural_similarity(
            guess, self.pixels, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
        )
        return {
            "psnr": float(-10 * np.log10(max(error, 1e-10))),  # JSON has no infinity
            "ssim": float(ssim),
            "lpips": float(self.lpips.distance(_features(self.lpips, guess), self.features)) if self.lpips else None,
        }


def _features(lpips: Lpips, picture: Picture) -> Features:
    return lpips.features(torch.tensor(picture, device=next(lpips.buffers()).device).permute(2, 0, 1)[None] / 255)
