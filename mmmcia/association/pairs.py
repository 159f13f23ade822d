"""Every instance pair of a split, with the groups that the paper's breakdowns put it in."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mmmcia.association.distances import Distance
from mmmcia.association.epipolar import epipolar_distances, view_angles
from mmmcia.association.matching import match_views
from mmmcia.association.scores import Ranking, count_right_ids
from mmmcia.structures import Scene
from mmmcia.utils.settings import one_blas_thread


class InstancePairs:
    """Nine bytes a pair, in flat arrays.

    A *run* is one box against all boxes of one later view. Every breakdown keeps a run together, so
    groups are stored by the run.
    """

    def __init__(
        self, scenes: Sequence[Scene], embeddings: Sequence[np.ndarray], distance: Distance, esc: bool
    ) -> None:
        self.scenes = scenes
        self.codes = [scene.codes() for scene in scenes]
        totals = [(len(s) ** 2 - sum(len(view) ** 2 for view in s.views)) // 2 for s in scenes]
        self.starts = np.cumsum([0, *totals])
        self.distances = np.empty(self.starts[-1])
        self.same = np.empty(self.starts[-1], bool)
        # About half of a scene's time is spent outside the interpreter's lock, so two threads fill it.
        with one_blas_thread, ThreadPoolExecutor(2) as pool:
            jobs = zip(range(len(scenes)), embeddings, strict=True)
            runs = list(pool.map(lambda job: self._add(job[0], job[1], distance, esc), jobs))
        self.angles, self.run_lengths, self.run_view_pairs, classes, subclasses = map(
            np.concatenate, zip(*runs, strict=True)
        )
        self.run_duplicated = {"classes": classes, "subclasses": subclasses}
        view_pairs = [len(angles) for angles, *_ in runs]
        self.run_view_pairs += np.cumsum([0, *view_pairs[:-1]]).repeat([len(run[1]) for run in runs])
        self.scene_of_view_pair = np.arange(len(scenes)).repeat(view_pairs)

    def _add(self, index: int, embedding: np.ndarray, distance: Distance, esc: bool) -> list[np.ndarray]:
        """Store a scene's pairs. Returns its view pairs' angles, then the columns of its runs."""
        scene, codes, span = self.scenes[index], self.codes[index], slice(*self.starts[index : index + 2])
        views, every_view = scene.view_of_box, np.arange(len(scene.views))
        embedding = scene.checked_embeddings(embedding)
        distances = distance(embedding, embedding)
        if esc and len(scene.views) > 1:
            distances += 10 * epipolar_distances(scene)
            distances /= 50
        across, same = views[:, None] < views, codes[:, None] == codes
        self.distances[span], self.same[span] = distances[across], same[across]
        box, later = (views[:, None] < every_view).nonzero()
        upper = every_view[:, None] < every_view
        twins = np.unravel_index(np.flatnonzero(same), same.shape)
        return [
            view_angles([view.calibration for view in scene.views])[upper],
            np.diff(scene.offsets)[later],
            upper.cumsum().reshape(upper.shape)[views[box], later] - 1,
            *(_duplicated(scene, column, *twins)[box, later] for column in ("classes", "subclasses")),
        ]

    def ranking(self, run_groups: np.ndarray) -> Ranking:
        """From a small integer for each run."""
        return Ranking(self.distances, self.same, run_groups, self.run_lengths)

    def match(self, scale: float) -> np.ndarray:
        """(view pairs, 2): right ids and all ids, after matching on distances divided by ``scale``."""
        counts = []
        spans = np.split(self.distances, self.starts[1:-1])
        for scene, codes, distances in zip(self.scenes, self.codes, spans, strict=True):
            views, square = scene.view_of_box, np.zeros((len(codes), len(codes)))
            square[views[:, None] < views] = distances / scale
            counts.append(count_right_ids(scene, codes, *match_views(square, scene.offsets)))
        return np.concatenate(counts)


def _duplicated(scene: Scene, column: str, box: np.ndarray, twin: np.ndarray) -> np.ndarray:
    """(boxes, views): whether the view holds another instance of the box's class or subclass.

    ``box`` and ``twin`` list the pairs of one identity.
    """
    codes = scene.codes(column)
    others = scene.tally(codes)[codes]
    others[box, scene.view_of_box[twin]] -= codes[box] == codes[twin]
    return others > 0
