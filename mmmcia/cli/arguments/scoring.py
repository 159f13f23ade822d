"""The arguments of ``score``."""

from pathlib import Path
from typing import Any

from mmmcia.cli.arguments.common import command, count
from mmmcia.cli.arguments.inputs import SCENES, add_input_options


def add(commands: Any) -> None:
    score = commands.add_parser("score", help="score any model's embeddings or tracks")
    tasks = score.add_subparsers(required=True, metavar="TASK")
    association = command(tasks, "association", "score:association", "AP, FPR-95 and IPAA-X")
    association.add_argument("labels", type=Path, metavar="LABELS", help=SCENES)
    association.add_argument("embeddings", type=Path, metavar="EMBEDDINGS.npz")
    association.add_argument("--esc", action="store_true", help="add the epipolar soft constraint")
    association.add_argument("--calibration", type=Path)
    association.add_argument("--solve", action="store_true", help="also score the scene solver")
    association.add_argument("--fit", type=Path, nargs=2, metavar=("VAL_LABELS", "VAL_EMBEDDINGS.npz"))
    association.add_argument("--uncalibrated", action="store_true", help="hide calibration from the solver")
    add_input_options(association)

    retrieval = command(tasks, "retrieval", "score:retrieval", "mCGM, mAP, CMC and mINP")
    retrieval.add_argument("query", type=Path, metavar="QUERY.npz")
    retrieval.add_argument(
        "gallery", type=Path, nargs="?", metavar="GALLERY.npz", help="default: all other queries"
    )
    retrieval.add_argument(
        "--tracks",
        type=Path,
        metavar="TRACKS.txt",
        help="VeRi-776's image-to-track protocol, by its test_track.txt",
    )
    retrieval.add_argument("--metric", choices=("cosine", "euclidean"), default="cosine")
    retrieval.add_argument("--rerank", action="store_true", help="k-reciprocal re-ranking")
    for name, published in (("--k1", 20), ("--k2", 6)):
        retrieval.add_argument(
            name, type=count, help=f"for --rerank (default: {published}, or less with few crops an identity)"
        )
    retrieval.add_argument("--expand", action="store_true", help="query expansion")
    retrieval.add_argument("--device", default="cpu", help="such as cuda (default: cpu)")
    retrieval.add_argument("--draws", type=count, help="VehicleID's protocol on one file, with so many draws")

    tracking = command(tasks, "tracking", "track:score", "IDF1, HOTA and MOTA, over all cameras at once")
    tracking.add_argument("labels", type=Path, metavar="LABELS", help="a table with identities, or MOT files")
    tracking.add_argument("tracks", type=Path, metavar="TRACKS", help="a table with track_id, or MOT files")
    tracking.add_argument("--cameras", nargs="+", metavar="NAME", help="default: all that are labelled")
    for parser in (association, retrieval, tracking):
        parser.add_argument("--out", type=Path, metavar="METRICS.json")
