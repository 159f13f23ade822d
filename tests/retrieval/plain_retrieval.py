"""Slow, obvious, dense versions of the retrieval mathematics, and inputs to compare them on."""

from collections import defaultdict

import numpy as np

from mmmcia.retrieval.scores import Embedded


def clustered(count, identities=12, width=16, noise=0.8, seed=0):
    """Items scattered about their identity's centre, on four cameras. Seeds share the centres."""
    centres = np.random.default_rng(1000).normal(size=(identities, width))
    random = np.random.default_rng(seed)
    labels = random.integers(identities, size=count)
    embeddings = centres[labels] + noise * random.normal(size=(count, width))
    return Embedded(embeddings.astype(np.float32), labels, random.integers(4, size=count))


def distances(query, gallery, metric="cosine"):
    query, gallery = np.asarray(query, float), np.asarray(gallery, float)
    if metric == "euclidean":
        return np.linalg.norm(query[:, None] - gallery, axis=2)
    lengths = np.outer(np.linalg.norm(query, axis=1), np.linalg.norm(gallery, axis=1))
    return 1 - query @ gallery.T / np.maximum(lengths, 1e-24)


def labels(items):
    cameras = [""] * len(items) if items.cameras is None else items.cameras
    return [(str(identity), str(camera)) for identity, camera in zip(items.identities, cameras, strict=True)]


def scores(matrix, query, gallery, same_items=False):
    """Sort every row and walk down it. None if no query has a target."""
    found, by_camera, by_query_camera = defaultdict(list), defaultdict(list), defaultdict(list)
    entries = labels(gallery)
    for index, (identity, camera) in enumerate(labels(query)):
        errors, precisions, cameras = 0, [], defaultdict(list)
        for entry in np.argsort(matrix[index], kind="stable"):
            if identity == "" or entries[entry][0] != identity:
                errors += 1
            elif (camera == "" or entries[entry][1] != camera) and not (same_items and entry == index):
                precisions.append((len(precisions) + 1) / (len(precisions) + 1 + errors))
                cameras[entries[entry][1]].append(1 / (errors + 1))
        if not precisions:
            continue
        found["mAP"].append(np.mean(precisions))
        found["mINP"].append(precisions[-1])
        found["mCGM"].append(np.mean([np.mean(values) for values in cameras.values()]))
        for rank in (1, 5, 10):
            found[f"CMC@{rank}"].append(round(1 / precisions[0]) <= rank)
        by_query_camera[camera].append(np.mean(precisions))
        for name, values in cameras.items():
            by_camera[name].append(np.mean(values))
    if not found:
        return None
    return {
        **{key: 100 * np.mean(values) for key, values in found.items()},
        "scored_queries": len(found["mAP"]),
        "by_camera": by_camera,
        "by_query_camera": by_query_camera,
    }


def assert_same_scores(result, expected):
    for key in ("mAP", "mCGM", "mINP", "CMC@1", "CMC@5", "CMC@10", "scored_queries"):
        np.testing.assert_allclose(result[key], expected[key], atol=1e-9, rtol=0, err_msg=key)


def reranked(pool, metric, k1=20, k2=6, weight=0.3):
    """The (N, N) distances of classic k-reciprocal re-ranking."""
    base = distances(pool, pool, metric) ** 2
    base /= base.max(axis=1, keepdims=True)
    order = np.argsort(base, axis=1, kind="stable")

    def mutual(item, k):
        return {other for other in order[item, : k + 1] if item in order[other, : k + 1]}

    vectors = np.zeros_like(base)
    for item in range(len(pool)):
        own = mutual(item, k1)
        smaller = [mutual(other, round(k1 / 2)) for other in own]
        members = list(own.union(*(each for each in smaller if len(each & own) > 2 / 3 * len(each))))
        vectors[item, members] = np.exp(-base[item, members]) / np.exp(-base[item, members]).sum()
    vectors = vectors[order[:, :k2]].mean(axis=1)
    overlap = np.minimum(vectors[:, None], vectors).sum(axis=2)
    return (1 - weight) * (1 - overlap / (2 - overlap)) + weight * base


def expanded(pool):
    similarity = 1 - distances(pool, pool)
    order = np.argsort(-similarity, axis=1, kind="stable")[:, :5]
    weights = np.take_along_axis(similarity, order, axis=1).clip(min=0) ** 3
    return (weights[..., None] * pool[order]).mean(axis=1)
