"""mAP, mCGM, mINP and CMC under each protocol, without a query × gallery matrix or a full sort."""

from typing import Any

import numpy as np

from mmmcia.retrieval.distances import TORCH_FROM, check_metric, distance_rows
from mmmcia.retrieval.embedded import Embedded, Vectors, checked_pair
from mmmcia.retrieval.measures import HEADLINE, Counts, counted, measure
from mmmcia.retrieval.targets import UNKNOWN, Targets, check_targets, encode
from mmmcia.retrieval.tracks import GalleryTracks
from mmmcia.utils.errors import InputError
from mmmcia.utils.progress import progress

__all__ = ["Embedded", "check_targets", "score_draws", "score_leave_one_out", "score_retrieval"]

# The size of a gallery's features from which the bf16 screen saves more than its bookkeeping costs.
_SCREEN_FROM = 2**26

Depths = tuple[int, int]  # re-ranking's k1 and k2
_PUBLISHED_DEPTHS = 20, 6
_PUBLISHED_FROM_CROPS = 15  # of the median identity


def score_retrieval(
    query: Embedded,
    gallery: Embedded,
    *,
    tracks: np.ndarray | None = None,
    metric: str = "cosine",
    rerank: bool = False,
    k1: int | None = None,
    k2: int | None = None,
    expand: bool = False,
    device: str = "cpu",
) -> dict[str, Any]:
    """Score each query's ranking of the gallery. Ties go by gallery order.

    Args:
        tracks: (G,) the track of each gallery image, for VeRi-776's image-to-track protocol. Tracks are then
            ranked in place of images, each by its nearest image after any re-ranking.
        metric: "cosine" or "euclidean".
        rerank: Apply k-reciprocal re-ranking.
        k1, k2: Its neighbourhoods. By default they suit the number of crops an identity.
        expand: Apply query expansion to queries and gallery, before any re-ranking.
        device: The torch device that computes the distances and ranks them.

    Returns:
        Plain JSON values: ``mAP``, ``mCGM``, ``mINP``, ``CMC@1``, ``CMC@5``, ``CMC@10`` and the curve ``CMC``
        in percent, ``scored_queries`` (those with a target), ``protocol``, and ``by_camera`` and
        ``by_query_camera``, which are empty without cameras.

    Raises:
        InputError: No query has a target, a set is empty, the widths differ or a value is not finite.
    """
    check_metric(metric)
    grouped = None if tracks is None else GalleryTracks(gallery, tracks)
    ranked = gallery if grouped is None else grouped
    targets = Targets(query.identities, query.cameras, ranked.identities, ranked.cameras)
    targets.require_some()
    queries, entries = checked_pair(query.embeddings, gallery.embeddings)
    depths = _rerank_depths(rerank, k1, k2, query.identities, gallery.identities)
    if rerank or expand:
        pool = _Pool(np.concatenate([queries.values, entries.values]), metric, depths, expand, device)
        counts = pool.counts(slice(len(queries), None), targets, grouped)
    else:
        counts = _plain_counts(queries, entries, targets, metric, device, grouped)
    split = f"{len(query):,} queries against a gallery of {len(gallery):,}"
    if grouped is not None:
        split = (
            f"Image to track, {split} images in {len(grouped):,} tracks, each as near as its nearest image"
        )
    return {**_measure(counts, targets), "protocol": _protocol(split, targets, metric, depths, expand)}


def score_leave_one_out(
    items: Embedded,
    *,
    metric: str = "cosine",
    rerank: bool = False,
    k1: int | None = None,
    k2: int | None = None,
    expand: bool = False,
    device: str = "cpu",
) -> dict[str, Any]:
    """Score every item as a query against all the others. Options and result are ``score_retrieval``'s."""
    check_metric(metric)
    targets = Targets(items.identities, items.cameras, items.identities, items.cameras, same_items=True)
    targets.require_some()
    depths = _rerank_depths(rerank, k1, k2, items.identities)
    counts = _Pool(items.embeddings, metric, depths, expand, device).counts(slice(None), targets)
    split = f"Leave-one-out, each of {len(items):,} images against all the others"
    return {**_measure(counts, targets), "protocol": _protocol(split, targets, metric, depths, expand)}


def score_draws(
    items: Embedded,
    *,
    draws: int = 10,
    seed: int = 0,
    metric: str = "cosine",
    rerank: bool = False,
    k1: int | None = None,
    k2: int | None = None,
    expand: bool = False,
    device: str = "cpu",
) -> dict[str, Any]:
    """VehicleID's protocol: one random image of each identity is the gallery, and all others are queries.

    Cameras play no part, and items without an identity stay in every gallery as errors. The result is
    ``score_retrieval``'s, averaged over the draws, with each headline score's standard ``deviation``.
    """
    check_metric(metric)
    if draws < 1:
        raise InputError(f"the number of draws must be at least 1, not {draws}")
    check_targets(items.identities, None, items.identities, None, same_items=True)
    depths = _rerank_depths(rerank, k1, k2, items.identities)
    pool = _Pool(items.embeddings, metric, depths, expand, device)
    identities = np.asarray(items.identities).astype(str)
    random = np.random.default_rng(seed)
    results = []
    for _ in range(draws):
        gallery = draw_gallery(identities, random)
        asking = identities.copy()
        asking[gallery] = ""
        targets = Targets(asking, None, identities[gallery], None)
        results.append(_measure(pool.counts(gallery, targets), targets))
    split = (
        f"Mean of {draws} draws (seed {seed}), each with one random image of every identity in a gallery of "
        f"{len(gallery):,} and the other {len(items) - len(gallery):,} as queries"
    )
    return {
        **results[0],
        **{key: np.mean([result[key] for result in results], axis=0).tolist() for key in (*HEADLINE, "CMC")},
        "deviation": {key: np.std([result[key] for result in results]).tolist() for key in HEADLINE},
        "protocol": _protocol(split, targets, metric, depths, expand),
    }


def draw_gallery(identities: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Ascending indices of one random item of each identity, and of every item that has none."""
    _, codes, _ = encode(identities, identities[:0])
    shuffled = random.permutation(len(codes))
    _, firsts = np.unique(codes[shuffled], return_index=True)
    return np.union1d(shuffled[firsts], np.flatnonzero(codes == UNKNOWN))


def _rerank_depths(
    rerank: bool, k1: int | None, k2: int | None, queries: np.ndarray, gallery: np.ndarray | None = None
) -> Depths | None:
    """k1 and k2, or None without re-ranking. The last arguments are identities.

    A neighbourhood larger than an identity is filled with errors. So the published sizes are the default
    only where the median identity that can be found has enough crops, queries included.
    """
    if not rerank:
        if k1 is not None or k2 is not None:
            raise InputError("k1 and k2 are for re-ranking, which is off")
        return None
    _, asked, others = encode(queries, queries[:0] if gallery is None else gallery)
    codes, counts = np.unique(np.concatenate([asked, others]), return_counts=True)
    crops = int(np.median(counts[np.isin(codes, asked) & (codes != UNKNOWN) & (counts > 1)]))
    suited = _PUBLISHED_DEPTHS if crops >= _PUBLISHED_FROM_CROPS else (crops - 1, -(-crops // 3))
    depths = suited[0] if k1 is None else k1, suited[1] if k2 is None else k2
    if min(depths) < 1:
        raise InputError("k1 and k2 must be at least 1, not {} and {}".format(*depths))
    return depths


class _Pool:
    """Items that are expanded and weighted for re-ranking once, whichever of them then form the gallery."""

    def __init__(
        self, embeddings: np.ndarray, metric: str, depths: Depths | None, expand: bool, device: str
    ) -> None:
        self._vectors = Vectors.checked(embeddings, "embeddings")
        self._metric, self._device, self._reranker = metric, device, None
        if depths or expand:
            from mmmcia.retrieval.rerank import Reranker, expanded  # SciPy is slow to import

            self._vectors = expanded(self._vectors, device) if expand else self._vectors
            self._reranker = Reranker(self._vectors, metric, device, *depths) if depths else None

    def counts(
        self, gallery: np.ndarray | slice, targets: Targets, tracks: GalleryTracks | None = None
    ) -> Counts:
        """The counts of ``targets.scored``, which like ``gallery`` points into the pool."""
        entries = self._vectors[gallery]
        if self._reranker is None:
            return _plain_counts(self._vectors, entries, targets, self._metric, self._device, tracks)
        rows = distance_rows(self._vectors, entries, self._metric, self._device, targets.scored)
        rows = self._reranker.rerank(rows, np.arange(len(self._vectors))[gallery])
        return counted(rows if tracks is None else tracks.nearest(rows), targets)


def _plain_counts(
    query: Vectors, gallery: Vectors, targets: Targets, metric: str, device: str, tracks: GalleryTracks | None
) -> Counts:
    if tracks is not None:
        return counted(tracks.nearest(distance_rows(query, gallery, metric, device, targets.scored)), targets)
    if device != "cpu":
        from mmmcia.retrieval.on_device import counted_on_device

        return counted_on_device(query, gallery, targets, metric, device)
    size = gallery.values.size
    if metric == "cosine" and size >= _SCREEN_FROM and len(query) * size >= TORCH_FROM:
        from mmmcia.retrieval import products, screen

        if products.has_native_bf16():
            return counted(screen.screened_rows(query, gallery, targets), targets)
    return counted(distance_rows(query, gallery, metric, which=targets.scored), targets)


def _measure(counts: Counts, targets: Targets) -> dict[str, Any]:
    return measure(progress(counts, "Ranking", len(targets.scored)), targets)


def _protocol(split: str, targets: Targets, metric: str, depths: Depths | None, expand: bool) -> str:
    steps = [split, "cosine distance" if metric == "cosine" else "Euclidean distance"]
    if expand:
        steps.append("query expansion")
    if depths:
        steps.append("classic k-reciprocal re-ranking (k1 = {}, k2 = {})".format(*depths))
    junk = "matches from the query's own camera removed" if targets.removes_junk else "no removal by camera"
    return "; ".join([*steps, junk, "ties in gallery order."])
