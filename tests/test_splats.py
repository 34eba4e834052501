import math

import pytest
import torch

from dgsynergy.avatar.views import FOUR, cameras
from dgsynergy.render.splats import BLUR, DENSEST, FAINTEST, Gaussians, splat

VIEWS = cameras(torch.tensor([0, 2.0]), torch.tensor([0, 0.4]))


def random_gaussians(count, seed, dtype=torch.float64):
    torch.manual_seed(seed)
    means, axes = 0.5 * torch.randn(2, count, 3, dtype=dtype), 0.12 * torch.randn(2, count, 3, 3, dtype=dtype)
    return Gaussians(means, axes, 0.1 + 0.6 * torch.rand(2, count, dtype=dtype), torch.rand(2, count, 3, dtype=dtype))


def plainly(gaussians, turn, side):
    """Every Gaussian at every pixel, straight from the definition."""
    means, axes, opacities, colours = gaussians
    steps = torch.arange(side, dtype=means.dtype) + 0.5
    pixels = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)
    picture, clear = torch.zeros(side, side, 4, dtype=means.dtype), torch.ones(side, side, dtype=means.dtype)
    for k in (means @ turn[2]).argsort():
        flat, gap = side / 2 * turn[:2] @ axes[k], pixels - side / 2 * (turn[:2] @ means[k] + 1)
        alpha = opacities[k] * (-0.5 * (gap @ torch.inverse(flat @ flat.T + BLUR * torch.eye(2)) * gap).sum(-1)).exp()
        alpha = alpha.clamp(max=DENSEST) * (alpha >= FAINTEST)
        picture = picture + (clear * alpha)[..., None] * torch.cat([colours[k], torch.ones(1)])
        clear = clear * (1 - alpha)
    return picture.permute(2, 0, 1)


@pytest.mark.parametrize("seed", range(3))
def test_kernel_matches_a_plain_reference(seed):
    gaussians = random_gaussians(25, seed)
    drawn = splat(gaussians, VIEWS, 20)
    for person, view in ((0, 0), (1, 1)):
        expected = plainly(Gaussians(*(part[person] for part in gaussians)), VIEWS[view].double(), 20)
        assert expected.max() > 0.5
        torch.testing.assert_close(drawn[person, view], expected, atol=1e-4, rtol=0)


def test_kernel_passes_gradcheck():
    inputs = [part.requires_grad_() for part in random_gaussians(5, 0)]
    assert torch.autograd.gradcheck(lambda *parts: splat(Gaussians(*parts), VIEWS, 8), inputs)


def test_gradients_match_the_reference_where_gaussians_are_opaque():
    gaussians = random_gaussians(12, 1)
    gaussians = Gaussians(*(part.requires_grad_() for part in gaussians._replace(opacities=gaussians.opacities + 0.3)))
    weights = torch.randn(4, 16, 16)
    pictures = splat(gaussians, VIEWS, 16)[0, 1], plainly(Gaussians(*(p[0] for p in gaussians)), VIEWS[1].double(), 16)
    for ours, theirs in zip(*(torch.autograd.grad((p * weights).sum(), gaussians) for p in pictures), strict=True):
        torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=1e-3)


def test_a_faint_gaussian_covers_its_closed_form_area():
    one = Gaussians(torch.zeros(1, 1, 3), 0.1 * torch.eye(3)[None, None], torch.full((1, 1), 0.5), torch.ones(1, 1, 1))
    variance = (0.1 * 32) ** 2 + BLUR
    assert splat(one, FOUR[:1], 64)[0, 0, 1].sum() == pytest.approx(2 * math.pi * variance * (0.5 - FAINTEST), rel=5e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gsplat_draws_what_the_kernel_draws():
    pytest.importorskip("gsplat")
    gaussians = random_gaussians(50, 0, torch.float32)
    on_gpu = splat(Gaussians(*(part.cuda() for part in gaussians)), VIEWS, 32)
    torch.testing.assert_close(on_gpu.cpu(), splat(gaussians, VIEWS, 32), atol=5e-3, rtol=0)
