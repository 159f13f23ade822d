"""Every instance pair of a split, with the groups that the paper's breakdowns put it in."""

from collections.abc import Iterator, Sequence

import numpy as np

from mmmcia.association.distances import Distance
from mmmcia.association.epipolar import epipolar_distances, view_angles
from mmmcia.association.matching import match_views
from mmmcia.association.scores import FalseGroup, Ranking, count_right_ids
from mmmcia.structures import Scene
from mmmcia.utils.settings import one_blas_thread


class InstancePairs:
    """The distances between boxes of different views, for all scenes, in one flat float64 array.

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
        with one_blas_thread:
            jobs = zip(range(len(scenes)), embeddings, strict=True)
            runs = [self._add(index, embedding, distance, esc) for index, embedding in jobs]
        self.true, self.angles, self.run_lengths, self.run_view_pairs = map(
            np.concatenate, zip(*runs, strict=True)
        )
        view_pairs = [len(angles) for _, angles, *_ in runs]
        self.run_view_pairs += np.cumsum([0, *view_pairs[:-1]]).repeat([len(run[2]) for run in runs])
        self.scene_of_view_pair = np.arange(len(scenes)).repeat(view_pairs)

    def _add(self, index: int, embedding: np.ndarray, distance: Distance, esc: bool) -> list[np.ndarray]:
        """Store a scene's pairs. Returns the true ones' places, the view pairs' angles, then its runs."""
        scene, codes, span = self.scenes[index], self.codes[index], slice(*self.starts[index : index + 2])
        views, every_view = scene.view_of_box, np.arange(len(scene.views))
        embedding = scene.checked_embeddings(embedding)
        distances = distance(embedding, embedding)
        if esc and len(scene.views) > 1:
            distances += 10 * epipolar_distances(scene)
            distances /= 50
        across, same = views[:, None] < views, codes[:, None] == codes
        self.distances[span] = distances[across]
        box, later = _runs(scene).nonzero()
        upper = every_view[:, None] < every_view
        return [
            span.start + np.flatnonzero(same[across]),
            view_angles([view.calibration for view in scene.views])[upper],
            np.diff(scene.offsets)[later],
            upper.cumsum().reshape(upper.shape)[views[box], later] - 1,
        ]

    def run_duplicated(self, column: str) -> np.ndarray:
        """For each run: whether its view holds another instance of its box's class or subclass."""
        return np.concatenate(
            [_duplicated(*scene, column) for scene in zip(self.scenes, self.codes, strict=True)]
        )

    def ranking(self, run_groups: np.ndarray) -> Ranking:
        """From a small integer for each run."""
        return Ranking(*self._grouped(run_groups, np.flatnonzero(np.bincount(run_groups)).tolist()))

    def rankings_apart(self, run_groups: np.ndarray, numbers: list[int]) -> Iterator[Ranking]:
        """One for each of the groups ``numbers``, which is quicker where no two are scored together."""
        true, group_of_true, false_groups = self._grouped(run_groups, numbers)
        for number, false in false_groups:
            own = group_of_true == number
            yield Ranking(true[own], group_of_true[own], [(number, false)])

    def _grouped(
        self, run_groups: np.ndarray, numbers: list[int]
    ) -> tuple[np.ndarray, np.ndarray, Iterator[FalseGroup]]:
        no_group = max(numbers) + 1
        group = run_groups.astype(np.min_scalar_type(no_group)).repeat(self.run_lengths)
        group_of_true = group[self.true]
        group[self.true] = no_group
        return self.distances[self.true], group_of_true, ((n, self.distances[group == n]) for n in numbers)

    def match(self, scale: float) -> np.ndarray:
        """(view pairs, 2): right ids and all ids, after matching on distances divided by ``scale``."""
        counts = []
        spans = np.split(self.distances, self.starts[1:-1])
        for scene, codes, distances in zip(self.scenes, self.codes, spans, strict=True):
            views, square = scene.view_of_box, np.zeros((len(codes), len(codes)))
            square[views[:, None] < views] = distances / scale
            counts.append(count_right_ids(scene, codes, *match_views(square, scene.offsets)))
        return np.concatenate(counts)


def _runs(scene: Scene) -> np.ndarray:
    """(boxes, views): whether the view comes after the box's own."""
    return scene.view_of_box[:, None] < np.arange(len(scene.views))


def _duplicated(scene: Scene, identities: np.ndarray, column: str) -> np.ndarray:
    """Compares a view's boxes of the same kind with those of the same kind and identity."""
    codes = scene.codes(column)
    both = np.unique(identities * (codes.max(initial=0) + 1) + codes, return_inverse=True)[1]
    return (scene.tally(codes)[codes] > scene.tally(both)[both])[_runs(scene)]
