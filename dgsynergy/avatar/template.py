"""The open body as the surface that an avatar's Gaussians sit on, and that its offsets move."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional as F

from dgsynergy import OPEN_BODY
from dgsynergy.body.joints import BODY_JOINTS, JOINT, PARENTS, SIDES
from dgsynergy.body.model import Body
from dgsynergy.render.raster import Mesh, rasterise
from dgsynergy.render.splats import Gaussians

NODES = 192  # that carry the broad part of the offsets
REACH = 0.06  # of a node, in metres
DISC = 0.62  # a Gaussian's spread, in spacings
INSET = 0.7  # spacings by which Gaussians sink below their surface, so that their blur ends at its outline
OPACITY = 0.95
NECK = 0.72  # its height among the `places`
WIDEST = 4.5  # the longest stride, times the atlas's side: in places the atlas is stretched without bound

Vertices = Float[Tensor, "batch V 3"]


class Sites(NamedTuple):
    """Points of the mesh, one for each texel of the atlas that it covers."""

    texels: Int[Tensor, " n"]  # counted along the rows, from the top
    corners: Int[Tensor, "n 3"]
    shares: Float[Tensor, "n 3"]  # barycentric
    steps: Float[Tensor, "n 3 2"]  # how the shares change from one texel to the next
    side: int

    def of(self, values: Float[Tensor, "batch V c"]) -> Float[Tensor, "batch n c"]:
        return sum(values.index_select(1, self.corners[:, k]) * self.shares[:, k, None] for k in range(3))  # type: ignore[return-value]

    def take(self, which: Tensor | slice) -> "Sites":
        return Sites(self.texels[which], self.corners[which], self.shares[which], self.steps[which], self.side)

    def strides(self, vertices: Vertices) -> Float[Tensor, "batch n 3 2"]:
        """On the surface, from each site to the next along both axes of the atlas."""
        steps = torch.stack(
            [self._replace(shares=shares).of(vertices.detach()) for shares in self.steps.unbind(-1)], -1
        )
        return steps * (WIDEST / self.side * steps.square().sum(-2, keepdim=True).rsqrt()).clamp(max=1)

    def discs(self, vertices: Vertices, normals: Vertices, colours: Float[Tensor, "batch n c"]) -> Gaussians:
        """Gaussians that tile the surface."""
        strides = self.strides(vertices)
        means = self.of(vertices) - INSET * strides.square().sum(-2).amin(-1, keepdim=True).sqrt() * self.of(
            normals.detach()
        )
        return Gaussians(means, DISC * strides, torch.full_like(means[..., 0], OPACITY), colours)


class Template(nn.Module):
    edges: Int[Tensor, "2 3F"]
    area: Float[Tensor, " V"]
    freedom: Float[Tensor, "V 1"]  # small where the mesh is fine: faces and fingers only move as a whole
    parts: Float[Tensor, "22 V"]  # each row averages over one joint's surface
    nodes: Float[Tensor, "V nodes"]
    kinship: Float[Tensor, "nodes nodes"]  # how likely two nodes are to share a colour
    places: Float[Tensor, "V 3"]  # at rest, from about -1 to 1: they tell the networks which part is which

    def __init__(self) -> None:
        super().__init__()
        self.body = body = Body(OPEN_BODY)
        with np.load(OPEN_BODY) as file:
            self.uv = file["vt"][file["ft"]].astype(np.float32)
        self._sites: dict[tuple, Sites] = {}
        self.register_buffer("edges", torch.stack([body.faces.flatten(), body.faces.roll(1, 1).flatten()]), False)
        owner = list(range(BODY_JOINTS))
        for parent in PARENTS[BODY_JOINTS:]:
            owner.append(owner[parent])
        parts = body.weights @ F.one_hot(torch.tensor(owner)).float()
        area = self._face_normals(body.template[None])[0].norm(dim=-1).repeat_interleave(3) / 6
        area = torch.zeros(len(parts)).index_add(0, self.edges[0], area)
        fineness = self.smoothed(area.sqrt()[None, :, None], 3)[0]

        # Clothes and shoes hide the navel, the nipples and the toes.
        bare = parts[:, [JOINT["head"], JOINT["neck"], *(JOINT[f"{side}_wrist"] for side in SIDES)]].sum(
            1, keepdim=True
        )
        covered, rest = (bare < 0.01) & (fineness < 0.007), body.template[None]
        for _ in range(25):
            rest = self.smoothed(rest).where(covered, rest)
        toes = parts[:, [JOINT[f"{side}_foot"] for side in SIDES]].sum(1, keepdim=True) > 0.3
        for _ in range(120):
            rest = self.smoothed(rest).where(covered & toes, rest)
        body.template = rest[0]

        # Neighbours in space can be different limbs, so the skinning weights count as distance too.
        spots = torch.cat([rest[0], 0.12 * parts], 1)
        chosen, gaps = [], torch.full((len(spots),), torch.inf)
        for _ in range(NODES):
            chosen.append(int(gaps.argmax()))
            gaps = gaps.minimum((spots - spots[chosen[-1]]).square().sum(1))
        folded = (
            rest[0, chosen].abs().where(torch.tensor([True, False, False]), rest[0, chosen] * torch.tensor([1, 1, 0.3]))
        )
        for name, value in {
            "area": area,
            "freedom": (fineness / 0.012).clamp(0.1, 1) ** 2,
            "parts": F.normalize(parts * area[:, None], p=1, dim=0).T,
            "nodes": F.threshold((-torch.cdist(spots, spots[chosen]).square() / (2 * REACH**2)).softmax(1), 1e-6, 0),
            "kinship": (1 + torch.cdist(folded, folded).square() / REACH**2) ** -3,
            "places": (rest[0] - torch.tensor([0, -0.45, 0])) * torch.tensor([1.2, 1.2, 6]),
        }.items():
            self.register_buffer(name, value, persistent=False)

    def _face_normals(self, vertices: Vertices) -> Float[Tensor, "batch F 3"]:
        a, b, c = vertices.index_select(1, self.edges[0]).unflatten(1, (-1, 3)).unbind(2)
        return torch.linalg.cross(b - a, c - a)

    def normals(self, vertices: Vertices) -> Vertices:
        corners = self._face_normals(vertices)[:, :, None].expand(-1, -1, 3, -1).flatten(1, 2)
        return F.normalize(torch.zeros_like(vertices).index_add(1, self.edges[0], corners), dim=-1, eps=1e-9)

    def smoothed(self, values: Float[Tensor, "batch V c"], times: int = 1) -> Float[Tensor, "batch V c"]:
        """Each vertex takes the mean of itself and its neighbours."""
        count = torch.ones_like(values[:1, :, :1])
        count = count.index_add(1, self.edges[0], count.index_select(1, self.edges[1]))
        for _ in range(times):
            values = values.index_add(1, self.edges[0], values.index_select(1, self.edges[1])) / count
        return values

    def pooled(self, values: Tensor, weights: Float[Tensor, "batch V 1"], *, kindred: bool = False) -> Tensor:
        """Weighted means around each vertex. `kindred` also draws on the other side, the back, and far parts."""
        weights = weights * self.area[:, None]
        sums = self.nodes.T @ torch.cat([values * weights, weights], -1)
        sums = self.kinship @ sums if kindred else sums
        return self.nodes @ (sums[..., :-1] / (sums[..., -1:] + 1e-12))

    def sites(self, side: int) -> Sites:
        key = side, self.area.device, torch.is_inference_mode_enabled()
        if key not in self._sites:
            self._sites[key] = self._cover(side)
        return self._sites[key]

    def _cover(self, side: int) -> Sites:
        count, flat = len(self.uv), np.dstack([self.uv * [side, -side] + [0, side], np.ones((len(self.uv), 3))])
        # Each face is drawn in the colour that spells its number.
        numbers = (np.arange(count, dtype="<u4") | 0xFF000000).view(np.uint8).reshape(1, count, 4)
        lookup = np.broadcast_to(((np.arange(count) + 0.5) / count)[:, None, None], (count, 3, 2))
        mesh = Mesh(flat.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3), numbers, lookup)
        drawn = rasterise([mesh], np.eye(3), (side, side))
        rows, columns = np.nonzero(drawn.mask)
        face = drawn.albedo[rows, columns].astype(int) @ [1, 256, 65536]
        used, row = np.unique(face, return_inverse=True)
        to_shares = np.linalg.inv(flat[used].swapaxes(1, 2))[row].astype(np.float32)
        shares = np.einsum("nij,nj->ni", to_shares, np.c_[columns + 0.5, rows + 0.5, np.ones(len(rows))])
        arrays = (
            rows * side + columns,
            self.body.faces.cpu().numpy()[face],
            shares.astype(np.float32),
            to_shares[..., :2],
        )
        texels, corners, shares, steps = (torch.from_numpy(array).to(self.area.device) for array in arrays)
        return Sites(texels, corners, shares, steps, side)
