"""Association at scale: the scores of MessyTable's test split, long streams and large scenes."""

from dataclasses import replace
from itertools import combinations, cycle, islice, pairwise
from pathlib import Path

import cv2
import numpy as np

from benchmarks.encoders import Inputs
from benchmarks.timing import Figures, beside, fresh, median_of, timed
from mmmcia.structures import Scene, View, box_centres
from mmmcia.utils.images import read_image, write_image

_PAIRS = 47_132_221


def scores(inputs: Inputs, pairs: int = _PAIRS) -> Figures:
    """With the epipolar term and every breakdown, against vectorised NumPy, SciPy and scikit-learn.

    The baseline has the same scenes, and computes only the overall AP, FPR-95 and matching.
    """
    baseline, ours = fresh(_vectorised, inputs, pairs), fresh(_ours, inputs, pairs)
    if max(abs(baseline[name] - ours[name]) for name in ("AP", "FPR-95")) > 0.01:
        raise RuntimeError(f"the two sides disagree: {baseline} and {ours}")
    return beside(baseline, ours=ours) | {"limit": fresh(_one_sort, pairs)}


def _one_sort(pairs: int) -> Figures:
    """The least that an exact AP needs: all the distances in order."""
    distances = np.random.default_rng(0).random(pairs)
    return {"seconds": median_of(lambda: np.sort(distances), 1)["seconds"]}


def _embedded(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    objects = rng.standard_normal((len(scene), 192), np.float32)
    return objects[scene.codes()] + 2 * rng.standard_normal(objects.shape, np.float32)


def _split(inputs: Inputs, least_pairs: int) -> tuple[list[Scene], list[np.ndarray]]:
    """Scenes with so many instance pairs, and their embeddings."""
    scenes, pairs, rng = [], 0, np.random.default_rng(0)
    for scene in cycle(inputs.test_scenes(12)):
        scenes.append(replace(scene, name=str(len(scenes))))
        pairs += sum(len(first) * len(second) for first, second in combinations(scene.views, 2))
        if pairs >= least_pairs:
            break
    return scenes, [_embedded(scene, rng) for scene in scenes]


def _ours(inputs: Inputs, pairs: int) -> Figures:
    from mmmcia.association.protocol import score_association

    scenes, embeddings = _split(inputs, pairs)
    levels = {level: [s.name for s in scenes[n::3]] for n, level in enumerate(("easy", "medium", "hard"))}
    with timed() as figures:
        result = score_association(scenes, embeddings, esc=True, difficulty=levels)
    return figures | {name: result[name] for name in ("instance_pairs", "AP", "FPR-95")}


def _vectorised(inputs: Inputs, pairs: int) -> Figures:
    """Whole-scene arrays in float32, one assignment for each two views, and a single sort for both scores."""
    from scipy.optimize import linear_sum_assignment
    from sklearn.metrics import roc_curve

    from mmmcia.association.epipolar import fundamental_matrices

    (scenes, embeddings), all_distances, all_same = _split(inputs, pairs), [], []
    with timed() as figures:
        for scene, values in zip(scenes, embeddings, strict=True):
            views, codes, lengths = scene.view_of_box, scene.codes(), (values * values).sum(axis=1)
            distances = np.sqrt(np.maximum(lengths[:, None] + lengths - 2 * values @ values.T, 0))
            centres = np.vstack([view.calibration.undistort(box_centres(view.boxes)) for view in scene.views])
            points = np.column_stack([centres, np.ones(len(centres))])
            matrices = fundamental_matrices([view.calibration for view in scene.views])
            spans = [slice(*ends) for ends in pairwise(scene.offsets)]
            for index, (view, own) in enumerate(zip(scene.views, spans, strict=True)):
                earlier = slice(own.start)
                lines = np.einsum("nab,nb->na", matrices[views[earlier], index], points[earlier])
                lines /= np.hypot(lines[:, :1], lines[:, 1:2]) * np.hypot(*view.size)
                block = (distances[earlier, own] + 10 * np.abs(lines @ points[own].T).astype(np.float32)) / 50
                for other in spans[:index]:
                    linear_sum_assignment(np.minimum(block[other], 0.7))
                all_distances.append(block.ravel())
                all_same.append((codes[earlier, None] == codes[own]).ravel())
        same = np.concatenate(all_same)
        false_rate, recall, _ = roc_curve(same, -np.concatenate(all_distances), drop_intermediate=False)
        hits, errors = recall[1:] * same.sum(), false_rate[1:] * (len(same) - same.sum())
        found = {
            "AP": np.diff(recall) @ (hits / (hits + errors)),
            "FPR-95": false_rate[recall.searchsorted(0.95)],
        }
    return figures | {name: 100 * float(value) for name, value in found.items()}


def growth(inputs: Inputs) -> Figures:
    """The fast model through the Python API: 2,000 small scenes, and one scene ten times as large."""
    model = inputs.model("fast_messytable")
    sizes = {size: fresh(_one_scene, inputs, model, size) for size in ("usual", "pixels x10", "boxes x10")}
    return {**fresh(_stream, inputs, model), **sizes}


def _stream(inputs: Inputs, checkpoint: Path) -> Figures:
    from mmmcia.apis import associate_scenes, load_model

    rng = np.random.default_rng(0)
    scenes = (
        Scene(
            s.name, tuple(view.select(np.arange(min(len(view), rng.integers(2, 9)))) for view in s.views[:2])
        )
        for s in cycle(inputs.test_scenes(12))
    )
    stream, result = associate_scenes(load_model(checkpoint), scenes), {}
    for done in (500, 1000, 1500, 2000):
        with timed() as result[f"after {done} scenes"]:
            sum(1 for _ in islice(stream, 500))
    return result


def _one_scene(inputs: Inputs, checkpoint: Path, size: str) -> Figures:
    from mmmcia.apis import associate_scenes, load_model

    rng, scale, views = np.random.default_rng(0), 10**0.5 if size == "pixels x10" else 1, []
    for view in inputs.test_scenes(2)[1].views:
        path = inputs.folder / "large" / f"{view.camera}.jpg"
        write_image(path, cv2.resize(read_image(view.image), None, fx=scale, fy=scale))
        copies = [
            view.boxes + np.tile(rng.uniform(0, 40, (len(view), 2)), 2)
            for _ in range(9 * (size == "boxes x10"))
        ]
        views.append(View(view.camera, scale * np.concatenate([view.boxes, *copies]), path))
    model, scene = load_model(checkpoint), Scene("large", tuple(views))
    return median_of(lambda: list(associate_scenes(model, [scene])), 1) | {"boxes": len(scene)}
