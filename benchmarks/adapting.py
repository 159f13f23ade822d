"""What ``mmmcia adapt`` gains on real data: python -m benchmarks.adapting crops|videos"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tracking import DATA
from mmmcia import apis
from mmmcia.apis.adapt import save_crops
from mmmcia.apis.model import Model, untrained
from mmmcia.association.protocol import score_association
from mmmcia.cli.output import print_figures
from mmmcia.config.filling import fill_from_top_level
from mmmcia.datasets.readers.footage import open_footage
from mmmcia.datasets.readers.sources import open_table
from mmmcia.datasets.readers.splits import crops_of_split
from mmmcia.engine import run
from mmmcia.engine.state import last_checkpoint
from mmmcia.retrieval.scores import Embedded, score_leave_one_out
from mmmcia.structures import Scene, View
from mmmcia.utils.files import write_arrays
from mmmcia.utils.stack import SHIPPED_CONFIGS

Options = dict[str, Any]  # of the training runs
_TERRACE, _CAMERAS, _FIRST_FRAMES = DATA / "rigs/terrace", ("c0", "c1"), 1200


def crops(work: Path, options: Options) -> dict[str, Any]:
    """WARD's training crops, whose identities `adapt` does not read. Scored on the other two splits."""
    table, rows = open_table(DATA / "ward/crops.csv"), {}
    rounds = apis.adapt(
        table, work / "ward.pth", split="train", work_dir=work / "ward", resume=True, options=options
    )
    print_figures("Rounds", {str(own["step"]): own for own in rounds})
    model, general = apis.load_model(work / "ward.pth"), apis.load_model()
    for split in ("val", "test"):
        held = crops_of_split(table, split)
        embeddings = model.embed(held.images)
        for name, vectors in ((f"{split}, general encoder", general.embed(held.images)), (split, embeddings)):
            rows[name] = score_leave_one_out(Embedded(vectors, held.identities, held.cameras))
        unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
        same, elsewhere = held.identities[:, None] == held.identities, held.cameras[:, None] != held.cameras
        found = unit @ unit.T >= model.cut
        rows[split]["present and missed"] = 100 * float(1 - (found & same & elsewhere).any(1).mean())
        rows[split]["absent and matched"] = 100 * float((found & ~same).any(1).mean())
    return rows


def videos(work: Path, options: Options) -> dict[str, Any]:
    """Terrace's first 1,200 frames, by their tracks and by their true identities. Scored on the rest."""
    sources, labelled = [_TERRACE / f"{camera}.mp4" for camera in _CAMERAS], _labelled_scenes()
    early, late = (
        _rows_where(work / f"{name}.csv", "detections.csv", name == "early") for name in ("early", "late")
    )
    apis.adapt(
        sources, work / "tracks.pth", boxes=early, work_dir=work / "tracks", resume=True, options=options
    )
    first = [(int(s.name) / 25, view) for s in labelled if int(s.name) < _FIRST_FRAMES for view in s.views]
    models = {
        "DINOv2, as it starts": Model(
            untrained(_config(work / "tracks", options)), "DINOv2", None, "auto", "torch"
        ),
        "adapted": apis.load_model(work / "tracks.pth"),
        "true identities": _trained_on(first, work / "truth", options, margins=(0, 0)),
        "true identities, loosened": _trained_on(first, work / "loosened", options),
    }
    scenes = [scene for scene in labelled if int(scene.name) >= _FIRST_FRAMES]
    labels, rows = _rows_where(work / "labels.csv", "labels.csv", False), {}
    for name, model in {"no model": None, **models}.items():
        apis.track(sources, work / "out.csv", boxes=late, model=model)
        rows[name] = {"IDF1": apis.score_tracking(labels, work / "out.csv", _CAMERAS)["IDF1"]}
        if model is not None:
            rows[name]["AP"] = score_association(scenes, list(model.embed_each(s.views for s in scenes)))[
                "AP"
            ]
    return rows


def _config(folder: Path, options: Options) -> Any:
    path = SHIPPED_CONFIGS / "_base_/adapt_tracks.py"
    fill_from_top_level(
        config := run.configure(path, options, data_root=folder / "crops.npz", work_dir=folder)
    )
    return config


def _trained_on(views: list[tuple[float, View]], folder: Path, options: Options, **cutting: Any) -> Model:
    times = np.array([time for time, _ in views])
    write_arrays(folder / "crops.npz", **save_crops(views, times, folder, **cutting))
    run.train(_config(folder, options), resume=True)
    return apis.load_model(last_checkpoint(folder))


def _labelled_scenes() -> list[Scene]:
    scenes = open_table(_TERRACE / "labels.csv").scenes()
    wanted, footage = (
        {int(scene.name) for scene in scenes},
        open_footage([_TERRACE / f"{c}.mp4" for c in _CAMERAS], 25),
    )
    frames = {
        (c, str(n)): image for c, own in footage.items() for n, _, image in own.frames(wanted.__contains__)
    }

    def with_images(scene: Scene) -> Scene:
        views = (view for view in scene.views if view.camera in _CAMERAS)
        return Scene(
            scene.name, tuple(replace(v, image=frames[v.camera, scene.name], size=(360, 288)) for v in views)
        )

    return list(map(with_images, scenes))


def _rows_where(out: Path, name: str, early: bool) -> Path:
    header, *lines = (_TERRACE / name).read_text().splitlines(True)
    out.write_text(
        header + "".join(line for line in lines if (int(line.split(",")[0]) < _FIRST_FRAMES) == early)
    )
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", choices=("crops", "videos"))
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/adapting"))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    (work := args.work_dir / f"seed_{args.seed}").mkdir(parents=True, exist_ok=True)
    options = {"log_level": "ERROR", "randomness.seed": args.seed}
    print_figures(args.input, (crops if args.input == "crops" else videos)(work, options))


if __name__ == "__main__":
    main()
