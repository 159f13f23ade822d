"""Time and peak memory of retrieval on generated features, each job beside its baseline."""

import sys
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.timing import Figures, beside, device, fresh, median_of, timed
from mmmcia.datasets.readers.embeddings import read_embeddings
from mmmcia.retrieval.gallery import Gallery, add_to_gallery
from mmmcia.retrieval.measures import HEADLINE
from mmmcia.retrieval.scores import Embedded, score_leave_one_out, score_retrieval

# Queries, gallery, identities, cameras, and the noise that gives an mAP near 70.
SIZES = {
    "veri": (1_678, 11_579, 200, 20, 1.58),
    "wild-small": (3_000, 38_861, 3_000, 174, 1.34),
    "wild-large": (10_000, 128_517, 10_000, 174, 1.24),
}
WIDTH = 2048
_LATENT, _MAKES, _BLOCK, _SAMPLE = 128, 150, 1000, 2000


def scores(size: str, *, share: float = 1, poor: bool = False, rerank: bool = False) -> Figures:
    """All scores, against ``torch.mm`` and a full ``np.argsort``, which stop short of any score.

    Both sides have imported PyTorch before the clock starts. The baseline runs in blocks of 1,000 on the
    first 2,000 queries, and its time is scaled to all of them. On a GPU it sorts there, with all queries,
    and copies the ranks back.

    Args:
        share: The share of the queries to use.
        poor: Drown the identities in noise, so that targets rank deep.
        rerank: Re-rank, against only the first step of the dense form: all N × N distances, sorted.
    """
    ours = fresh(_our_scores, size, share, poor, rerank)
    return beside(fresh(_dense_ranking, size, share, poor, rerank), ours=ours)


def gallery(entries: int = 1_000_000, width: int = 512) -> Figures:
    """Build, open, search and add to a saved gallery, against a faiss ``IndexFlatIP`` file without labels."""
    result: Figures = {}
    for side, build, use in (("ours", _our_build, _our_use), ("baseline", _faiss_build, _faiss_use)):
        with TemporaryDirectory() as folder:
            path = f"{folder}/gallery"
            result[side] = {"build": fresh(build, path, entries, width), **fresh(use, path, width)}
    result["same_results"] = float(np.equal(*(result[side].pop("found") for side in result)).mean())
    return result


def rerank_sizes(path: str) -> None:
    """Print mAP without re-ranking, with its default sizes and with the published ones, on an embedding file.

    Each identity is cut down to so many crops, spread over its cameras. Figures are means over five draws.
    """
    arrays = read_embeddings(path, ("identity", "camera"))
    identities, cameras = arrays["identity"], arrays["camera"]

    def draw(crops: int, seed: int) -> Embedded:
        random, rows = np.random.default_rng(seed), []
        for identity in np.unique(identities):
            own = random.permutation(np.flatnonzero(identities == identity))
            turns = [np.count_nonzero(cameras[own[:n]] == cameras[row]) for n, row in enumerate(own)]
            rows += own[np.argsort(turns, kind="stable")][:crops].tolist()
        return Embedded(arrays["embedding"][rows], identities[rows], cameras[rows])

    settings: list[dict[str, Any]] = [{}, {"rerank": True}, {"rerank": True, "k1": 20, "k2": 6}]
    for crops in (2, 4, 8, 16):
        draws = [draw(crops, seed) for seed in range(5)]
        means = [np.mean([score_leave_one_out(items, **each)["mAP"] for items in draws]) for each in settings]
        print(crops, *(f"{mean:.1f}" for mean in means))


def features(size: str, share: float = 1, poor: bool = False) -> tuple[Embedded, Embedded]:
    """Queries and a gallery that behave like a network's features.

    They are non-negative and of low intrinsic dimension. Vehicles of one make look alike, each camera has
    its own look, and some images are much harder than others, so a query's last target often ranks deep.
    """
    queries, entries, identities, cameras, noise = SIZES[size]
    random = np.random.default_rng(0)
    makes = random.normal(size=(_MAKES, _LATENT))
    vehicles = 0.7 * makes[random.integers(_MAKES, size=identities)] + random.normal(
        size=(identities, _LATENT)
    )
    looks = 0.3 * random.normal(size=(cameras, _LATENT))
    mixing = (random.normal(size=(_LATENT, WIDTH)) / np.arange(8, _LATENT + 8)[:, None] ** 0.3).astype("f4")

    def images(count: int) -> Embedded:
        identity, camera = random.integers(identities, size=count), random.integers(cameras, size=count)
        embeddings = np.empty((count, WIDTH), np.float32)
        for start in range(0, count, _BLOCK):
            rows = slice(start, start + _BLOCK)
            latent = vehicles[identity[rows]] + looks[camera[rows]]
            hardness = noise * (4 if poor else 1) * random.lognormal(0, 0.35, (len(latent), 1))
            latent += hardness * random.normal(size=latent.shape)
            np.maximum(latent.astype(np.float32) @ mixing, 0, out=embeddings[rows])
        return Embedded(embeddings, identity, camera)

    return images(round(queries * share)), images(entries)


def _our_scores(size: str, share: float, poor: bool, rerank: bool) -> Figures:
    query, entries = features(size, share, poor)
    if (where := device()) != "cpu":  # load its kernels
        score_retrieval(*features("veri"), device=where)
    with timed() as figures:
        result = score_retrieval(query, entries, rerank=rerank, device=where)
    return {**figures, "queries": len(query), **{key: result[key] for key in HEADLINE}}


def _dense_ranking(size: str, share: float, poor: bool, pooled: bool) -> Figures:
    import torch

    query, entries = (torch.from_numpy(items.embeddings) for items in features(size, share, poor))
    for side in (query, entries):
        side /= side.norm(dim=1, keepdim=True)
    if pooled:
        query = entries = torch.cat([query, entries])
    if device() != "cpu":
        return _ranked_on_gpu(query, entries)
    with timed() as figures:
        for block in query[:_SAMPLE].split(_BLOCK):
            np.argsort(torch.mm(-block, entries.T).numpy(), axis=1)
    count = min(_SAMPLE, len(query))
    for clock in ("seconds", "cpu_seconds"):
        figures[clock] *= len(query) / count
    return {**figures, "timed_queries": count}


def _ranked_on_gpu(query: Any, entries: Any) -> Figures:
    def rank(keep: Callable[[Any], Any]) -> None:
        gallery = entries.cuda()
        for block in query.split(_BLOCK):
            keep((-block.cuda() @ gallery.T).argsort(dim=1))

    without_copy = median_of(lambda: rank(len), 1)["seconds"]
    with timed() as figures:
        rank(lambda ranks: ranks.cpu())
    return {**figures, "seconds_without_the_copy": without_copy}


def _unit_vectors(count: int, width: int, seed: int) -> np.ndarray:
    vectors = np.random.default_rng(seed).random((count, width), np.float32)
    vectors -= 0.5
    vectors /= np.sqrt(np.einsum("nd,nd->n", vectors, vectors))[:, None]
    return vectors


def _labels(count: int, folder: str) -> list[list[str]]:
    rows = range(count)
    return [
        [f"/{folder}/{n:08}.jpg" for n in rows],
        [str(n // 13) for n in rows],
        [str(n % 174) for n in rows],
    ]


def _our_build(path: str, entries: int, width: int) -> Figures:
    vectors, (images, identities, cameras) = _unit_vectors(entries, width, 0), _labels(entries, "first")
    with timed() as figures:
        add_to_gallery(path, vectors, images, identities, cameras, model="generated", cut=0.5)
    return figures


def _faiss_build(path: str, entries: int, width: int) -> Figures:
    import faiss

    vectors = _unit_vectors(entries, width, 0)
    with timed() as figures:
        index = faiss.IndexFlatIP(width)
        index.add(vectors)
        faiss.write_index(index, path)
    return figures


def _our_use(path: str, width: int) -> Figures:
    with timed() as opening:
        opened = Gallery.open(path)
    result = _searches(lambda queries: opened.search(queries, model="generated").indices, width)
    vectors, (images, identities, cameras) = _unit_vectors(1000, width, 2), _labels(1000, "later")
    with timed() as adding:
        add_to_gallery(path, vectors, images, identities, cameras, model="generated", cut=None)
    return {"open": opening, **result, "add 1000": adding}


def _faiss_use(path: str, width: int) -> Figures:
    import faiss

    with timed() as opening:
        index = faiss.read_index(path)
    result = _searches(lambda queries: index.search(queries, 5)[1], width)
    vectors = _unit_vectors(1000, width, 2)
    with timed() as adding:
        index.add(vectors)
        faiss.write_index(index, path)
    return {"open": opening, **result, "add 1000": adding}


def _searches(search: Callable[[np.ndarray], np.ndarray], width: int) -> Figures:
    result: Figures = {"found": []}
    for count in (1, 100, 1000):
        queries = _unit_vectors(count, width, 1)
        with timed() as result[f"search {count}"]:
            result["found"] += search(queries).tolist()
    return result


if __name__ == "__main__":
    rerank_sizes(sys.argv[1])
