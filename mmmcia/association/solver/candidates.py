"""The objects that a view's boxes can join: those that the scene's other views have formed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mmmcia.association.solver.boxes import Boxes
from mmmcia.association.solver.setup import TARGET, Setup, apply, equations, information, robust_precisions


@dataclass(frozen=True, eq=False)
class Problem:
    """All that the scores of a grouping depend on."""

    boxes: Boxes
    affinity: np.ndarray | None  # (N, M)
    setup: Setup
    set_aside: np.ndarray | None = None  # (V, S) images for which the set-up's camera does not hold
    recall: np.ndarray | None = None  # (V,) log-odds, over the usual, that a camera boxes an object in sight

    @cached_property
    def has_camera(self) -> np.ndarray:
        """(V, S) the images that hold boxes and are matched with geometry."""
        usable = self.setup.known[:, None] & (self.boxes.counts > 0)
        return usable if self.set_aside is None else usable & ~self.set_aside

    @cached_property
    def located(self) -> np.ndarray:
        """(N,) the boxes of those images."""
        return self.has_camera.ravel()[self.boxes.image]

    @cached_property
    def points(self) -> np.ndarray:
        """(N, 3) the boxes' centres and sizes, corrected by the set-up's warp."""
        boxes, warp = self.boxes, self.setup.warp
        return boxes.points if warp is None else warp.corrected(boxes.points, boxes.view)

    @cached_property
    def variances(self) -> np.ndarray:
        """(N, 3) of each box's residuals."""
        return self.setup.noise[self.boxes.view] ** 2 + self.boxes.clipped

    @cached_property
    def rows(self) -> np.ndarray:
        """(N, 3, 4) each box's equations in its object's state; zeros without a camera."""
        return equations(self.points) @ self.setup.cameras[self.boxes.view] * self.located[:, None, None]

    @cached_property
    def information(self) -> np.ndarray:
        """(N, 4, 5) what each box says about its object's state, before outliers are discounted."""
        return information(self.rows, 1 / self.variances)

    @cached_property
    def measurements(self) -> np.ndarray:
        """(8, images, n) each image's centres, sizes, three variances, log room and log scores."""
        boxes = self.boxes
        columns = np.vstack(
            [self.points.T, self.variances.T, np.log(boxes.room / (2 * np.pi)), boxes.log_scores]
        )
        return columns[:, boxes.table]


@dataclass(frozen=True, eq=False)
class Candidates:
    """C objects, each as it is without one view, sorted by that view's image."""

    image: np.ndarray  # (C,) whose boxes can join it
    label: np.ndarray  # (C,)
    members: np.ndarray  # (C,) its boxes in the other views
    located: np.ndarray  # (C,) how many of those have a camera; 0 if the image itself has none
    missed: np.ndarray  # (C,) other cameras that should see it and do not
    in_sight: np.ndarray  # (C,) whether it is located, and in the image's frame
    log_score: np.ndarray  # (C,) of its best box, by the detector
    classes: np.ndarray | None  # (C,) −1 may be any
    states: np.ndarray  # (C, 4)
    covariances: np.ndarray  # (C, 4, 4)
    mean_affinity: np.ndarray | None  # (C, n) of its boxes to each of the image's
    best_affinity: np.ndarray | None  # (C, n)

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, index: slice | np.ndarray) -> "Candidates":
        return replace(self, **{name: v[index] for name, v in vars(self).items() if v is not None})


def candidates_for(
    problem: Problem, labels: np.ndarray, images: np.ndarray, without_camera: bool = False
) -> Candidates:
    """The candidates of the ``images`` (V, S) mask, located even for one ``without_camera`` if asked.

    ``labels`` (N,) holds the index of the first box of each box's object, or −1 for a box not yet placed.
    """
    boxes, (views, scenes) = problem.boxes, images.shape
    placed = np.flatnonzero(labels >= 0)
    firsts = placed[labels[placed] == placed]
    owner, view_of_box, scene = firsts.searchsorted(labels[placed]), boxes.view[placed], boxes.scene[firsts]
    members = np.full((views, len(firsts)), -1)
    members[view_of_box, owner] = placed
    present = members >= 0
    others = present.sum(axis=0) - present
    view, index = np.nonzero((images & (boxes.counts > 0))[:, scene] & (others > 0))
    image = view * scenes + scene[index]

    seen = present & problem.has_camera[:, scene]
    located = (seen.sum(axis=0) - seen)[view, index] * (problem.has_camera.ravel()[image] | without_camera)
    states, covariances, missed = np.zeros((len(view), 4)), np.zeros((len(view), 4, 4)), np.zeros(len(view))
    framed = np.zeros(len(view), bool)
    if located.any():
        own = _robust_information(problem, placed, owner, members.shape)
        rest = (1 - np.eye(views)) @ own.reshape(views, -1)  # not the total less its own, which would cancel
        witnesses = np.zeros(images.shape, bool)
        witnesses[view_of_box, boxes.scene[placed]] = True
        witnesses = (witnesses & problem.has_camera).T[scene[index]]
        witnesses[np.arange(len(view)), view] = False
        # A box that other views have passed over may lie off the plane, on top of a pile for instance.
        passed_over = (located == 1) & (witnesses.sum(axis=1) > 1)
        belief = np.where(passed_over, boxes.config.stray_prior, 1)[:, None, None]
        states, covariances = problem.setup.states(rest.reshape(own.shape)[view, index], belief)
        sights = in_sight(problem, states)
        missed = np.maximum((sights & witnesses).sum(axis=1) - located, 0)
        framed = sights[np.arange(len(view)), view] & (located > 0)

    scores = np.where(present, boxes.log_scores[members], -np.inf)
    ranked = np.sort(np.vstack([scores, np.full((2, len(firsts)), -np.inf)]), axis=0)
    log_score = np.where(scores == ranked[-1], ranked[-2], ranked[-1])[view, index]
    mean = best = classes = None
    if problem.affinity is not None and len(image):
        columns = boxes.column[np.where(boxes.table[image] >= 0, boxes.table[image], boxes.table[image, :1])]
        first, limit = columns.min(), boxes.config.affinity_limit
        # Affinities within a view are zero, so the sum leaves out the view's own box by itself.
        rows = problem.affinity[members, first : columns.max() + 1] * present[:, :, None]
        place = index[:, None], columns - first
        mean = rows.sum(axis=0)[place] / others[view, index, None]
        best = (rows - np.float32(limit) * (rows == 0)).max(axis=0)[place]
    if boxes.classes is not None:
        classes = np.where(present, boxes.classes[members], -1).max(axis=0)[index]
    return Candidates(
        image,
        firsts[index],
        others[view, index],
        located,
        missed,
        framed,
        log_score,
        classes,
        states,
        covariances,
        mean,
        best,
    )


def in_sight(problem: Problem, states: np.ndarray) -> np.ndarray:
    """(K, V) whether each of the (K, 4) ``states`` lies in each camera's frame."""
    x, y, depth = states @ problem.setup.cameras.transpose(1, 2, 0)
    left, top, right, bottom = problem.boxes.frames.T
    return (x > left * depth) & (x < right * depth) & (y > top * depth) & (y < bottom * depth)


def _robust_information(
    problem: Problem, placed: np.ndarray, owner: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """(V, K, 4, 5) what each object's box in each view says, weighed by how well it agrees with the rest."""
    table, place = np.zeros((*shape, 4, 5)), (problem.boxes.view[placed], owner)
    table[place] = problem.information[placed]
    rows, states = problem.rows[placed], problem.setup.states(table.sum(axis=0))[0]
    residuals = apply(rows, states[owner]) - TARGET
    precisions = robust_precisions(residuals, problem.variances[placed], problem.boxes.config)
    table[place] = information(rows, precisions)
    return table
