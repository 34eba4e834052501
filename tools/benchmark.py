"""Time one photo stage by stage, in turn with a baseline: python tools/benchmark.py [PHOTO] [--soak 1000]

The baseline is one float32 pass of dinov2-small at 672x672, the backbone of Multi-HMR's fastest model.
"""

import argparse
import itertools
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel

import dgsynergy
from dgsynergy.hub import pretrained
from dgsynergy.io.images import read_image


def compare(model: dgsynergy.Model, picture: np.ndarray, rounds: int) -> None:
    seconds: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(rounds + 2))
    turn = 0

    def timed(name: str, function: Callable) -> Callable:
        def call(*inputs: Any, **options: Any) -> Any:
            start = time.perf_counter()
            result = function(*inputs, **options)
            if model.device.type == "cuda":
                torch.cuda.synchronize()
            seconds[name][turn] += time.perf_counter() - start
            return result

        return call

    model.detector, model.refine = timed("detector", model.detector), timed("refinement", model.refine)
    for name, module in model.network.named_children():
        module.forward = timed(name, module.forward)
    backbone = pretrained(AutoModel, "facebook/dinov2-small").to(model.device)
    for turn in range(rounds + 2):  # noqa: B007 (`timed` reads it)
        scene = timed("total", model)(picture)
        timed("overlay", scene.overlay)()
        with torch.inference_mode():
            timed("baseline", backbone)(torch.zeros(1, 3, 672, 672, device=model.device))

    warm = {name: values[2:] for name, values in seconds.items()}
    last = {name: warm.pop(name) for name in ("total", "baseline", "overlay")}
    warm["views, skinning, rest"] = last["total"] - sum(warm.values())
    print(
        f"{picture.shape[1]}x{picture.shape[0]}, {len(scene)} people, {torch.get_num_threads()} threads, {model.dtype}"
    )
    for name, values in (warm | last).items():
        print(f"{name:24}{1000 * np.median(values):8.1f} ms")
    low, middle, high = np.percentile(last["baseline"] / last["total"], [10, 50, 90])
    print(f"{middle:.2f} times the baseline's speed (10th to 90th percentile: {low:.2f} to {high:.2f})")


def soak(model: dgsynergy.Model, inputs: list[Path], count: int) -> None:
    unit = 1 if sys.platform == "darwin" else 1024
    for done, _ in enumerate(model.stream(itertools.islice(itertools.cycle(inputs), count)), 1):
        if done % max(count // 10, 1) == 0:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
            print(f"{done:6} photos: peak memory {peak / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "photos", nargs="*", type=Path, default=[Path(__file__).parents[1] / "examples/photos/trio.jpg"]
    )
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--soak", type=int, metavar="N", help="stream N photos and report memory instead")
    options = parser.parse_args()
    if options.soak:
        soak(dgsynergy.load(), options.photos, options.soak)
    else:
        compare(dgsynergy.load(), read_image(options.photos[0]), options.rounds)
