"""`dgsynergy eval`."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgsynergy import OPEN_BODY, SHIPPED_WEIGHTS
from dgsynergy.cli.options import add_model_options, count, load_model, make_folder, require_extra, words
from dgsynergy.errors import SetupError
from dgsynergy.io.atomic import overwritten
from dgsynergy.ranks import this_rank

if TYPE_CHECKING:
    from dgsynergy.data.scans import ScanFile
    from dgsynergy.evaluation.protocol import Protocol


def register(commands: Any) -> None:
    parser = commands.add_parser("eval", help="score weights on 3DPW, OCHuman, COCO, synthetic scenes or 3D scans")
    parser.add_argument(
        "data",
        type=Path,
        help="3DPW's folder, a COCO or OCHuman JSON file, or a folder of synthetic scenes, scans or .glb figures",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="folder (default: eval/DATA-BOXES)")
    parser.add_argument("--boxes", choices=["true", "detected"], type=str.lower, default="true")
    parser.add_argument(
        "--subset", type=words, help="3DPW: of test,oc,pc,crowd (default all). ochuman.json: val or test"
    )
    parser.add_argument("--smpl", type=Path, metavar="FOLDER", help="the licensed files of 3DPW's standard protocol")
    parser.add_argument("--images", type=Path, metavar="FOLDER", help="a JSON file's pictures (default: beside it)")
    parser.add_argument("--limit", type=count, metavar="N", help="score only the first N pictures or scans")
    parser.add_argument("--worst", type=int, default=24, metavar="N", help="people to draw (default %(default)s)")
    parser.add_argument("--avatar-weights", type=Path, metavar="FILE", help="for scans (default: the shipped ones)")
    parser.add_argument("--poses", type=Path, metavar="FILE", help="a pose bank, to score .glb figures in poses too")
    parser.add_argument("--no-lpips", dest="lpips", action="store_false", help="skip LPIPS, which is slow on a CPU")
    add_model_options(parser)
    parser.set_defaults(run=run)


def _is_3dpw(data: Path) -> bool:
    return any((data / name).is_dir() for name in ("sequenceFiles", "imageFiles"))


def _protocol(options: argparse.Namespace) -> "Protocol":
    from dgsynergy.body.files import default_body
    from dgsynergy.body.model import Body
    from dgsynergy.evaluation.keypoint_ap import KeypointAP
    from dgsynergy.evaluation.pw3d import SUBSETS, Pw3d
    from dgsynergy.evaluation.smpl import SmplKit
    from dgsynergy.evaluation.synthetic import Synthetic

    data = options.data
    if options.smpl and not (data / "sequenceFiles").is_dir():
        raise SetupError(f"--smpl is for 3DPW, and {data} has no sequenceFiles")
    if data.is_file():
        return KeypointAP(data, options.images, ",".join(options.subset or []))
    if _is_3dpw(data):
        kit = SmplKit(options.smpl) if options.smpl else None
        if kit and len(Body(options.body or default_body()).template) != kit.from_smplx.shape[1]:
            raise SetupError("smplx2smpl.pkl maps the official SMPL-X mesh: add --body SMPLX_NEUTRAL.npz")
        return Pw3d(data, options.subset or list(SUBSETS), kit)
    if not any(data.glob("*.npz")):
        raise SetupError(
            f"nothing to score at {data}: give 3DPW's folder, a keypoint JSON file, synthetic scenes or scans"
        )
    if options.body:
        raise SetupError("synthetic scenes are scored on the open body: leave out --body")
    options.body = OPEN_BODY
    return Synthetic(data)


def _scans(options: argparse.Namespace) -> "list[ScanFile]":
    """Empty where the data is for another protocol."""
    from dgsynergy.data.figures import figure_scans
    from dgsynergy.data.poses import PoseBank
    from dgsynergy.data.scan_sets import find_scans, holds_scans
    from dgsynergy.io.folders import pictures_under

    data, scans = options.data, []
    if data.is_dir() and not _is_3dpw(data) and not any(data.glob("*.npz")):
        if holds_scans(data):
            scans = find_scans(data)
        elif pictures_under(data, {".glb"}):
            return figure_scans(data, PoseBank.load(options.poses) if options.poses else None)
    if options.poses:
        raise SetupError(f"--poses is for a folder of .glb figures, which {data} is not")
    if options.avatar_weights and not scans:
        raise SetupError(f"--avatar-weights is for a folder of scans or .glb figures, which {data} is not")
    return scans


def _run_avatars(options: argparse.Namespace, scans: "list[ScanFile]") -> bool:
    require_extra("train", "trimesh", "skimage")
    from dgsynergy.evaluation.avatar_report import write_avatar_report
    from dgsynergy.evaluation.avatars import score_avatars
    from dgsynergy.perceptual import Lpips

    if options.subset or options.smpl or options.images or options.boxes != "true" or this_rank().of > 1:
        raise SetupError("scans are scored by one process, without --subset, --smpl, --images or --boxes")
    if options.avatar_weights and not options.avatar_weights.is_file():
        raise SetupError(f"no avatar weights at {options.avatar_weights}")
    model, lpips, notes = load_model(options), None, []
    output = options.output or Path("eval", f"{options.data.resolve().name}-avatars")
    make_folder(output)
    try:
        lpips = Lpips().to(model.body.template.device) if options.lpips else None
    except SetupError as error:
        notes.append(str(error))
    if options.limit and options.limit < len(scans):
        notes.append(f"only the first {options.limit} of {len(scans)} scans were scored")
    weights = {"avatar": options.avatar_weights}
    scores = score_avatars(model, scans[: options.limit], weights, lpips=lpips, drawn=options.worst)
    names = ("data", "poses", "weights", "avatar_weights", "body", "keypoints", "refine", "fast")
    print(write_avatar_report(output, scores, {name: str(getattr(options, name)) for name in names}, notes))
    return not scores.unreadable


def run(options: argparse.Namespace) -> bool:
    require_extra("train", "faster_coco_eval", "pygltflib")
    from dgsynergy.evaluation.report import summary, table, write_report
    from dgsynergy.evaluation.run import Evaluation

    if scans := _scans(options):
        return _run_avatars(options, scans)
    protocol = _protocol(options)
    options.output = options.output or Path(
        "eval", "-".join([options.data.resolve().stem, *(options.subset or ()), options.boxes])
    )
    if overwritten([options.output / "results.json"], [options.data]):
        raise SetupError(f"the results would overwrite {options.data}: choose another output folder")
    if options.limit and options.limit < len(protocol.photos):
        protocol.notes.append(f"only the first {options.limit} of {len(protocol.photos)} pictures were scored")
        del protocol.photos[options.limit :]
    evaluation = Evaluation(load_model(options), protocol, options.boxes == "detected")
    make_folder(options.output)
    measured = evaluation.measure_all()
    if this_rank().number == 0:
        settings = {name: str(getattr(options, name)) for name in ("data", "subset", "keypoints", "refine", "fast")}
        report = summary(evaluation, measured, Path(options.weights or SHIPPED_WEIGHTS), settings, options.worst)
        print(json.dumps(report["figures"]["all"], indent=2) if protocol.name == "synthetic" else table(report))
        write_report(options.output, evaluation, report)
    return not any(entry.failure for entry in measured)
