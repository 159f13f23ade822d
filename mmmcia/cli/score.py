"""``mmmcia score``. Each task imports only its own mathematics."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from mmmcia.cli.output import report_scores
from mmmcia.cli.provenance import provenance
from mmmcia.datasets.readers.embeddings import read_embeddings, read_scene_embeddings
from mmmcia.datasets.readers.track_lists import TrackList
from mmmcia.utils.errors import InputError
from mmmcia.version import __version__


def association(args: Namespace) -> None:
    from mmmcia.association.protocol import score_association
    from mmmcia.datasets.readers.messytable import read_difficulty
    from mmmcia.datasets.readers.sources import read_scenes

    def read(labels: Path, embeddings: Path) -> tuple[Any, Any]:
        options = {name: getattr(args, name) for name in ("images", "pattern", "box_format", "box_units")}
        scenes = read_scenes(labels, calibration=args.calibration, **options)
        return scenes, read_scene_embeddings(embeddings, scenes)

    if (args.fit or args.uncalibrated) and not args.solve:
        raise InputError("--fit and --uncalibrated are for the solver: add --solve")
    scenes, embeddings = read(args.labels, args.embeddings)
    scores = score_association(scenes, embeddings, esc=args.esc, difficulty=read_difficulty(args.labels))
    if args.solve:
        from mmmcia.association.solved import solve_and_score
        from mmmcia.association.solver import fit_solver

        weights = fit_solver(*read(*args.fit)) if args.fit else None
        scores["solver"] = solve_and_score(scenes, embeddings, weights, args.uncalibrated)[1]
    _report(scores, args)


def retrieval(args: Namespace) -> None:
    from mmmcia.retrieval.scores import Embedded, score_draws, score_leave_one_out, score_retrieval

    files = [read_embeddings(path, ("identity",)) for path in (args.query, args.gallery) if path]
    if len({str(arrays["model"]) for arrays in files if "model" in arrays}) > 1:
        raise InputError(f"{args.query} and {args.gallery} come from different models")
    if args.draws and args.gallery:
        raise InputError("--draws draws its own galleries: give one file with all the test crops")
    tracks = _tracks(args, files[-1]) if args.tracks else None
    sides = [Embedded(arrays["embedding"], arrays["identity"], arrays.get("camera")) for arrays in files]
    options = {name: getattr(args, name) for name in ("metric", "rerank", "k1", "k2", "expand", "device")}
    try:
        if args.draws:
            scores = score_draws(sides[0], draws=args.draws, **options)
        elif args.gallery:
            scores = score_retrieval(*sides, tracks=tracks, **options)
        else:
            scores = score_leave_one_out(*sides, **options)
    except InputError as error:
        raise InputError(
            f"{args.query}{f' against {args.gallery}' if args.gallery else ''}: {error}"
        ) from error
    _report(scores, args)


def _tracks(args: Namespace, gallery: dict[str, np.ndarray]) -> np.ndarray:
    if not args.gallery:
        raise InputError("--tracks groups a gallery's images: give the queries' file and the gallery's")
    if "image" not in gallery:
        raise InputError(f"{args.gallery} has no array named image, by which --tracks finds its rows")
    return TrackList(args.tracks).tracks_of(gallery["image"].tolist())


def _report(scores: dict[str, Any], args: Namespace) -> None:
    report_scores(
        scores | {"provenance": {**provenance(args), "versions": {"mmmcia": __version__}}}, args.out
    )
