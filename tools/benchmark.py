"""Time dgsynergy and its baselines in turn, on the same threads: python tools/benchmark.py [PHOTO ...]

Times run from the decoded picture to the result. A ratio's spread is over the rounds.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import dgsynergy
from dgsynergy.io.images import read_image

TOOLS = Path(__file__).parent


def seconds(function: Callable, *inputs: object, **options: object) -> float:
    time.sleep(0.03)  # the last runtime's threads stop spinning
    start = time.perf_counter()
    function(*inputs, **options)
    return time.perf_counter() - start


class BlazePose:
    """MediaPipe needs an environment of its own, so it answers through a pipe and times itself."""

    def __init__(self, python: str) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.worker = subprocess.Popen([python, TOOLS / "blazepose_worker.py"], text=True, bufsize=1, **pipes)

    def seconds(self, path: Path, boxes: np.ndarray) -> float:
        time.sleep(0.03)
        print(path, *boxes.ravel(), sep="\t", file=self.worker.stdin)
        return float(self.worker.stdout.readline())


def baselines(folder: Path) -> dict[str, Callable[[np.ndarray], object]]:
    from transformers import AutoImageProcessor, AutoModel, AutoModelForObjectDetection

    from dgsynergy.hub import pretrained
    from dgsynergy.runtime.export import write_backbone_graph
    from dgsynergy.runtime.modules import DETECTOR
    from dgsynergy.runtime.sessions import open_session

    pixels, name = torch.randn(1, 3, 672, 672), "facebook/dinov2-small"
    backbone, detr = pretrained(AutoModel, name), pretrained(AutoModelForObjectDetection, DETECTOR)
    processor = pretrained(AutoImageProcessor, DETECTOR)
    write_backbone_graph(pretrained(AutoModel, name, attn_implementation="eager"), (pixels,), folder / "backbone")
    session = open_session(folder / "backbone", torch.get_num_threads())
    return {
        "dinov2-small at 672, PyTorch float32": lambda _: backbone(pixels),
        "dinov2-small at 672, our runtime": lambda _: session.run(None, {"pixel_values": pixels.numpy()}),
        "detr": lambda picture: detr(**processor(picture, do_resize=False, return_tensors="pt")),
    }


@torch.inference_mode()
def compare(model: dgsynergy.Model, paths: list[Path], rounds: int, blazepose: BlazePose | None) -> None:
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode(False):
        others = baselines(Path(folder))
    pictures = [read_image(path) for path in paths]
    boxes = [model(picture).boxes for picture in pictures]
    times: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(rounds + 1))
    for turn in range(rounds + 1):  # the first warms up
        for path, picture, found in list(zip(paths, pictures, boxes, strict=True))[: None if turn else 1]:
            times["dgsynergy"][turn] += seconds(model, picture)
            times["dgsynergy, boxes given"][turn] += seconds(model, picture, boxes=found)
            for name, baseline in others.items():
                times[name][turn] += seconds(baseline, picture)
            if blazepose:
                times["BlazePose Heavy, boxes given"][turn] += blazepose.seconds(path, found)
    detr = times.pop("detr")
    if blazepose:
        times["DETR in PyTorch and BlazePose Heavy"] = detr + times["BlazePose Heavy, boxes given"]
    print(f"{len(paths)} photos of {np.mean(list(map(len, boxes))):.1f} people, {torch.get_num_threads()} threads")
    for name, values in times.items():
        ratios = (values / times["dgsynergy, boxes given" if "boxes" in name else "dgsynergy"])[1:]
        ratio = "" if "dgsynergy" in name else f"{np.median(ratios):6.2f}x ({ratios.min():.2f} to {ratios.max():.2f})"
        print(f"{name:40}{1000 * np.median(values[1:]) / len(paths):7.0f} ms{ratio}")


def features(model: dgsynergy.Model, path: Path, rounds: int) -> None:
    """How time grows with people and pixels, and what each output costs."""
    with tempfile.TemporaryDirectory() as name:
        folder, picture, scene = Path(name), read_image(path), model(path)
        for label, size in (("small", (640, 480)), ("24-megapixel", (5656, 4242))):
            grain = (
                np.random.default_rng(0).normal(0, 3, (*size[::-1], 1)).astype(np.int16)
            )  # as a camera's sensor adds
            pixels = (np.array(Image.fromarray(picture).resize(size)) + grain).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{label}.jpg", quality=90)
        wall = np.tile(picture, (5, 10, 1))
        corners = np.array(list(itertools.product(range(10), range(5)))) * picture.shape[1::-1]
        boxes = scene.boxes[0] + np.tile(corners, 2)
        calls = {
            **{f"{count} boxes": lambda count=count: model(wall, boxes=boxes[:count]) for count in (1, 5, 10, 25, 50)},
            **{f"{file.stem} JPEG": lambda file=file: model(file) for file in sorted(folder.iterdir())},
            **{
                f"save .{suffix}": lambda suffix=suffix: scene.save(folder / f"out.{suffix}")
                for suffix in ("jpg", "npz", "glb", "obj", "ply", "bvh", "amass.npz", "json")
            },
        }
        for label, call in calls.items():
            print(f"{label:40}{1000 * np.median([seconds(call) for _ in range(rounds + 1)][1:]):7.0f} ms")


def avatars(model: dgsynergy.Model, paths: list[Path], rounds: int) -> None:
    """From photo to splat file, against one forward pass of the `paper` preset's U-Net."""
    from dgsynergy.avatar.unet import UNet
    from dgsynergy.precision import fast_dtype
    from dgsynergy.training.config import read_config

    with tempfile.TemporaryDirectory() as folder:
        avatar = model.avatar(paths[0])
        for suffix in ("glb", "mp4"):
            print(f"{f'save .{suffix}':40}{1000 * seconds(avatar.save, Path(folder, f'out.{suffix}')):7.0f} ms")
        print(f"peak memory {peak_memory() / 1e6:.0f} MB")
        unet = UNet(read_config(TOOLS.parent / "configs/avatar/paper.yaml", []).avatar, 9, 14).requires_grad_(False)
        dtypes = {torch.float32, fast_dtype(torch.device("cpu"))}
        times: dict[object, list[float]] = defaultdict(list)
        for _ in range(rounds + 1):  # the first warms up
            each = [seconds(lambda path: model.avatar(path).save(Path(folder, "out.ply")), path) for path in paths]
            times["ours"].append(float(np.mean(each)))
            for dtype in dtypes:
                times[dtype].append(seconds(unet.to(dtype), torch.randn(1, 4, 9, 256, 256, dtype=dtype)))
    ours = np.array(times.pop("ours")[1:])
    print(f"{'photo to .ply':40}{1000 * np.median(ours):7.0f} ms")
    for dtype, values in times.items():
        ratios = values[1:] / ours
        ratio = f"{np.median(ratios):6.2f}x ({ratios.min():.2f} to {ratios.max():.2f})"
        print(f"{f'paper U-Net, {dtype}':40}{1000 * np.median(values[1:]):7.0f} ms{ratio}")


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def soak(model: dgsynergy.Model, inputs: list[Path], count: int) -> None:
    for done, _ in enumerate(model.stream(itertools.islice(itertools.cycle(inputs), count)), 1):
        if done % max(count // 10, 1) == 0:
            print(f"{done:6} photos: peak memory {peak_memory() / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", type=Path, default=[TOOLS.parent / "examples/photos/trio.jpg"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--blazepose", metavar="PYTHON", help="a Python that has mediapipe 0.10.21")
    parser.add_argument("--features", action="store_true", help="time people, pixels and outputs instead")
    parser.add_argument("--soak", type=int, metavar="N", help="stream N photos and report memory instead")
    parser.add_argument("--avatar", action="store_true", help="time avatars instead")
    options = parser.parse_args()
    loaded = dgsynergy.load(device="cpu")
    if options.soak:
        soak(loaded, options.photos, options.soak)
    elif options.avatar:
        avatars(loaded, options.photos, options.rounds)
    elif options.features:
        features(loaded, options.photos[0], options.rounds)
    else:
        compare(loaded, options.photos, options.rounds, options.blazepose and BlazePose(options.blazepose))
