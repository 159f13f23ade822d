"""Association at scale: the scores of MessyTable's test split, long streams and large scenes."""

from dataclasses import replace
from itertools import combinations, cycle, islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.encoders import Inputs
from benchmarks.timing import Figures, beside, fresh, median_of, timed
from mmmcia.structures import Scene, View, box_centres
from mmmcia.utils.images import read_image, write_image

_PAIRS = 47_132_221


def scores(inputs: Inputs) -> Figures:
    """With the epipolar term and every breakdown, against a loop over pairs and scikit-learn.

    The baseline is timed on twelve scenes and scaled, and computes only the overall AP and FPR-95.
    """
    return beside(fresh(_loop, inputs), ours=fresh(_ours, inputs)) | {"limit": fresh(_one_sort)}


def _one_sort() -> Figures:
    """The least that an exact AP needs: all the distances in order."""
    distances = np.random.default_rng(0).random(_PAIRS)
    return {"seconds": median_of(lambda: np.sort(distances))["seconds"]}


def _embedded(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    objects = rng.standard_normal((len(scene), 192), np.float32)
    return objects[scene.codes()] + 2 * rng.standard_normal(objects.shape, np.float32)


def _ours(inputs: Inputs) -> Figures:
    from mmmcia.association.protocol import score_association

    scenes, pairs, rng = [], 0, np.random.default_rng(0)
    for scene in cycle(inputs.test_scenes(12)):
        scenes.append(replace(scene, name=str(len(scenes))))
        pairs += sum(len(first) * len(second) for first, second in combinations(scene.views, 2))
        if pairs >= _PAIRS:
            break
    embeddings = [_embedded(scene, rng) for scene in scenes]
    levels = {level: [s.name for s in scenes[n::3]] for n, level in enumerate(("easy", "medium", "hard"))}
    with timed() as figures:
        result = score_association(scenes, embeddings, esc=True, difficulty=levels)
    return figures | {"instance_pairs": result["instance_pairs"]}


def _loop(inputs: Inputs) -> Figures:
    from sklearn.metrics import average_precision_score, roc_curve

    from mmmcia.association.epipolar import fundamental_matrices

    scenes, rng = inputs.test_scenes(12), np.random.default_rng(0)
    embeddings = [_embedded(scene, rng) for scene in scenes]
    distances, same = [], []
    with timed() as figures:
        for scene, values in zip(scenes, embeddings, strict=True):
            matrices, parts = fundamental_matrices([v.calibration for v in scene.views]), scene.split(values)
            for (a, first), (b, second) in combinations(enumerate(scene.views), 2):
                matrix, x, y = matrices[a, b], parts[a], parts[b]
                for i, j in np.ndindex(len(first), len(second)):
                    line = cv2.computeCorrespondEpilines(box_centres(first.boxes[i : i + 1]), 1, matrix)[0, 0]
                    epipolar = abs(line @ [*box_centres(second.boxes[j : j + 1])[0], 1]) / np.hypot(
                        *second.size
                    )
                    distances.append((10 * epipolar + np.linalg.norm(x[i] - y[j])) / 50)
                    same.append(first.identities[i] == second.identities[j])
        average_precision_score(same, -np.array(distances))
        roc_curve(same, -np.array(distances))
    return {"seconds": figures["seconds"] * _PAIRS / len(same), "timed_pairs": len(same)}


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
