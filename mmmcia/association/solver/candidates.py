"""The objects that a view's boxes can join: those that the scene's other views have formed.

A *pair* is one of an image's n boxes with one of that image's candidates. Arrays of pairs are (n, C), for the
C candidates of all images together, and are padded where an image has fewer than n boxes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from mmmcia.association.solver.boxes import Boxes
from mmmcia.association.solver.objects import Objects
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.setup import information, residuals, robust_precisions
from mmmcia.utils.blocks import blocks
from mmmcia.utils.groups import starts_of

_PAIRS_AT_ONCE = 2**14  # so that the cues' many temporaries stay in the cache


@dataclass(eq=False)
class Candidates:
    """C objects, each as it is without one view. Those of one image are adjacent."""

    boxes: Boxes
    image: np.ndarray  # (C,) whose boxes can join it
    label: np.ndarray  # (C,)
    own_box: np.ndarray  # (C,) the box that it has in that image now, or −1
    members: np.ndarray  # (C,) how many boxes it has in the other views
    located: np.ndarray  # (C,) how many of those have a camera; 0 if the image itself has none
    missed: np.ndarray  # (C,) other cameras that should see it and do not
    in_sight: np.ndarray  # (C,) whether it is located, and in the image's frame
    states: np.ndarray  # (4, C)
    covariances: np.ndarray  # (4, 4, C)
    log_score: np.ndarray | None = None  # (C,) of its best box, by the detector
    classes: np.ndarray | None = None  # (C,) −1 may be any
    mean_affinity: np.ndarray | None = None  # (n, C) of its boxes to each of the image's
    best_affinity: np.ndarray | None = None  # (n, C)
    rows: int | None = None  # n, if it is less than the fullest image's

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, index: slice | np.ndarray) -> "Candidates":
        """Those of a slice or of an array of indices."""
        arrays: dict[str, Any] = {name: pick(array, index) for name, array in self._arrays().items()}
        return Candidates(self.boxes, **arrays)

    @staticmethod
    def concatenate(parts: "Sequence[Candidates]") -> "Candidates":
        """Those of different images of the same boxes, together."""
        arrays = [part._arrays() for part in parts]
        joined: dict[str, Any] = {
            name: np.concatenate([own[name] for own in arrays], axis=-1) for name in arrays[0]
        }
        return Candidates(parts[0].boxes, **joined)

    def _arrays(self) -> dict[str, Any]:
        return {name: array for name in _FIELDS if isinstance(array := getattr(self, name), np.ndarray)}

    def in_blocks(self) -> "Iterator[tuple[Candidates, tuple[slice, slice]]]":
        """Parts with no more padding than they need, each with its place in an (n, C) array."""
        rows = len(self.boxes.table)
        if 0 < rows * len(self) <= _PAIRS_AT_ONCE:
            yield self, (slice(None), slice(None))
            return
        for span in blocks(len(self), max(_PAIRS_AT_ONCE // rows, 1)):
            part = self[span]
            part.rows = int(self.boxes.counts.ravel()[part.image].max())
            if part.mean_affinity is not None and part.best_affinity is not None:
                part.mean_affinity, part.best_affinity = (
                    part.mean_affinity[: part.rows],
                    part.best_affinity[: part.rows],
                )
            yield part, (slice(part.rows), span)

    @cached_property
    def by_image(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The images that have candidates, where each one's start, and how many they are."""
        starts = starts_of(self.image).nonzero()[0]
        return self.image[starts], starts, np.concatenate([starts[1:], [len(self.image)]]) - starts

    @cached_property
    def pair_boxes(self) -> np.ndarray:
        """(n, C) the box of each pair; −1 for padding."""
        return self.of_image(self.boxes.table)

    @cached_property
    def joined(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of the pairs that are one object now."""
        columns = (self.own_box >= 0).nonzero()[0]
        return self.own_box[columns] - self.boxes.table[0, self.image[columns]], columns

    def of_image(self, values: np.ndarray) -> np.ndarray:
        """(…, n, images) values to (…, n, C): each candidate gets its image's."""
        images, _, counts = self.by_image
        return values.take(images, axis=-1)[..., : self.rows, :].repeat(counts, axis=-1)

    def per_box(self, values: np.ndarray) -> np.ndarray:
        """(N,) each box's sum of (n, C) ``values`` over its image's candidates."""
        images, starts, _ = self.by_image
        sums = np.zeros(len(self.boxes) + 1)
        sums[self.boxes.table.take(images, axis=1)] = np.add.reduceat(values, starts, axis=1)
        return sums[:-1]

    def of_own_object(self, values: np.ndarray) -> np.ndarray:
        """(N,) each box's entry of (n, C) ``values`` for its own object; zero for one that stands alone."""
        own = np.zeros(len(self.boxes))
        own[self.own_box[self.joined[1]]] = values[self.joined]
        return own


_FIELDS = [field.name for field in fields(Candidates)]


def pick(values: np.ndarray, index: slice | np.ndarray) -> np.ndarray:
    """``values[..., index]`` with the last axis still the contiguous one, which indexing does not keep."""
    return values[..., index] if isinstance(index, slice) else values.take(index, axis=-1)


def candidates_for(
    problem: Problem, labels: np.ndarray, images: np.ndarray, without_camera: bool = False
) -> Candidates:
    """The candidates of the ``images`` (V, S) mask, located even for one ``without_camera`` if asked."""
    boxes, placed = problem.boxes, labels >= 0
    objects = Objects(labels, placed)
    members, scene = objects.members(boxes), boxes.scene[objects.labels]
    present = members >= 0
    others = np.bincount(objects.owner) - present
    view, index = ((images & boxes.occupied).take(scene, axis=1) & (others > 0)).nonzero()
    scene, count = scene[index], len(index)
    image, own_box = view * images.shape[1] + scene, members[view, index]

    has_camera = problem.has_camera.ravel()[image]
    located = objects.sum(problem.located[objects.boxes])[index] - (has_camera & (own_box >= 0))
    if not without_camera:
        located *= has_camera
    if located.any():
        witnesses = problem.has_camera & (boxes.per_image(placed) > 0)
        is_witness = witnesses.ravel()[image]
        # A box that other views have passed over may lie off the plane, on top of a pile for instance.
        passed_over = (located == 1) & (witnesses.sum(axis=0)[scene] - is_witness > 1)
        states, covariances = problem.setup.states(
            _information_without(problem, objects, index, own_box),
            np.where(passed_over, boxes.config.stray_prior, 1.0),
        )
        sights = problem.in_sight(states)
        in_sight = sights[view, np.arange(count)] & (located > 0)
        expected = (sights & witnesses.take(scene, axis=1)).sum(axis=0) - (in_sight & is_witness)
        geometry = np.maximum(expected - located, 0), in_sight, states, covariances
    else:
        geometry = np.zeros(count, int), np.zeros(count, bool), np.zeros((4, count)), np.zeros((4, 4, count))
    found = Candidates(boxes, image, objects.labels[index], own_box, others[view, index], located, *geometry)

    if boxes.has_scores:
        scores = np.where(present, boxes.log_scores[members], -np.inf)
        runner_up, highest = np.sort(np.vstack([scores, np.full((2, len(objects)), -np.inf)]), axis=0)[-2:]
        found.log_score = np.asarray(np.where(scores == highest, runner_up, highest))[view, index].astype(
            np.float32
        )
    if boxes.classes is not None:
        found.classes = np.where(present, boxes.classes[members], -1).max(axis=0)[index]
    if problem.affinity is not None:
        found.mean_affinity, found.best_affinity = _pooled_affinities(problem.affinity, members, index, found)
    return found


def _information_without(
    problem: Problem, objects: Objects, index: np.ndarray, left_out: np.ndarray
) -> np.ndarray:
    """(4, 5, C) the normal equations of the objects ``index``, each without its box ``left_out`` or −1.

    Each box is weighted by how well it agrees with its whole object.
    """
    equations, variances = (x.take(objects.boxes, axis=-1) for x in (problem.equations, problem.variances))
    states = problem.setup.mean_states(objects.sum(information(equations, 1 / variances)))
    errors = residuals(equations, states.take(objects.owner, axis=1))
    own = information(equations, robust_precisions(errors, variances, problem.boxes.config))
    total = objects.sum(own)
    if (left_out < 0).all():
        return total.take(index, axis=2)
    total.reshape(20, -1)[::6] *= 1 + 1e-13  # the diagonal, so that rounding leaves the difference positive
    place = np.zeros(len(problem.boxes), int)
    place[objects.boxes] = np.arange(len(objects.boxes))
    return total.take(index, axis=2) - own.take(place[left_out], axis=2) * (left_out >= 0)


def _pooled_affinities(
    affinity: np.ndarray, members: np.ndarray, index: np.ndarray, candidates: Candidates
) -> tuple[np.ndarray, np.ndarray]:
    """(n, C) each: the mean and the best affinity of each pair's box to the boxes of the object ``index``."""
    columns, limit = candidates.of_image(candidates.boxes.columns), candidates.boxes.config.affinity_limit
    if not len(index):
        return columns.astype(np.float32), columns.astype(np.float32)
    first, stop = columns[0].min(), columns[-1].max() + 1
    # A view without a box counts as the least affinity, as the pair's own view does already.
    values = affinity[members, first:stop]  # (V, K, columns)
    values[members < 0] = -limit
    places, counts = columns + (index * (stop - first) - first), candidates.members.astype(np.float32)
    mean = (values.sum(axis=0).take(places) + limit * len(members)) / counts - limit
    return mean, values.max(axis=0).take(places)
