"""``mmmcia index`` and ``mmmcia search``."""

from argparse import Namespace

import numpy as np

from mmmcia.cli.embed import embed_crops
from mmmcia.cli.output import print_table
from mmmcia.datasets.readers.embeddings import read_embeddings
from mmmcia.datasets.readers.sources import open_table
from mmmcia.datasets.readers.table import write_table
from mmmcia.retrieval.gallery import Gallery, add_to_gallery
from mmmcia.structures import Crops
from mmmcia.utils.errors import InputError

_HEADER = ("query", "rank", "image", "identity", "camera", "score", "result")


def _embedded(args: Namespace) -> tuple[Crops, np.ndarray, str, float | None]:
    """The input's crops and embeddings, and the fingerprint and cut of the model that made them."""
    if args.input.suffix.lower() != ".npz":
        arrays = embed_crops(open_table(args.input), args)
    elif args.split or args.model:
        raise InputError(f"{args.input} is already embedded, so --split and --model do not apply")
    else:
        arrays = read_embeddings(args.input, ("image", "model"))
    unknown = np.full(len(arrays["image"]), "")
    crops = Crops(arrays["image"], arrays.get("identity", unknown), arrays.get("camera", unknown))
    return crops, arrays["embedding"], str(arrays["model"]), float(arrays["cut"]) if "cut" in arrays else None


def index(args: Namespace) -> None:
    crops, embeddings, model, cut = _embedded(args)
    size = add_to_gallery(
        args.gallery, embeddings, crops.images, crops.identities, crops.cameras, model=model, cut=cut
    )
    print(f"{args.gallery}: {len(crops):,} crops indexed, {size:,} in all")


def search(args: Namespace) -> None:
    gallery = Gallery.open(args.gallery)
    queries, embeddings, model, _ = _embedded(args)
    found = gallery.search(embeddings, model=model, top_k=args.top_k)
    entries = Crops(gallery.images, gallery.identities, gallery.cameras)
    verdicts = (
        np.where(found.matched, "match", "no match")
        if gallery.cut is not None
        else np.full(found.scores.shape, "")
    )
    query, rank = np.indices(found.indices.shape).reshape(2, -1)
    hits, scores = entries.select(found.indices.ravel()), np.char.mod("%.4f", found.scores.ravel())
    columns = (
        queries.images[query],
        rank + 1,
        hits.images,
        hits.identities,
        hits.cameras,
        scores,
        verdicts.ravel(),
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    if args.out:
        write_table(args.out, _HEADER, rows)
    else:
        print_table("Best first", _HEADER, rows)
    if gallery.cut is None:
        print(f"{len(queries):,} queries. This model has no fitted cut, so it cannot say 'no match'")
    else:
        unmatched = int((~found.matched.any(axis=1)).sum())
        print(f"{len(queries):,} queries, {unmatched:,} with no match at the cut of {gallery.cut:.3f}")
    if args.report:
        from mmmcia.visualization.rankings import Ranking
        from mmmcia.visualization.report import write_retrieval_report

        same = entries.identities[found.indices] == queries.identities[:, None]
        write_retrieval_report(args.report, Ranking(queries, entries, found.indices, found.scores, same))
