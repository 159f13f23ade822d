"""The boxes of one or many scenes as the solver reads them: in an order from the data, without labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmmcia.association.solver.config import SolverConfig
from mmmcia.structures import Camera, Scene, View, box_centres
from mmmcia.utils.errors import InputError

Sample = tuple[Scene, np.ndarray | None]  # a scene and its (boxes, D) embeddings
Pairs = tuple[np.ndarray, np.ndarray]  # the first and the second box of each, with both orders listed
Size = tuple[int, int] | None

UPRIGHT_SIZE = 0.4**0.5  # over the height: the side of a square with the area of a typical person's box
_FARTHEST = 1e7  # pixels
_BOXES_ON_BORDER = 4  # that end at one largest coordinate, which is then the image's edge
_LANDMARKS = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])  # centre, right, bottom, left, top


@dataclass(frozen=True, eq=False)
class Optics:
    """What is known of a camera before any box is matched."""

    name: str
    size: Size = None  # as stated
    border: tuple[float, float] = (np.inf, np.inf)  # the last column and row, stated or seen in clipped boxes
    calibration: Camera | None = None

    @classmethod
    def stated(cls, name: str, size: Size, calibration: Camera | None = None) -> "Optics":
        return cls(name, size, (size[0] - 1, size[1] - 1) if size else (np.inf, np.inf), calibration)


@dataclass(frozen=True, eq=False)
class Boxes:
    """N boxes of S scenes and V cameras, sorted by scene, view and coordinates.

    An image is one view of one scene, and has the number ``view * S + scene``.
    """

    optics: tuple[Optics, ...]
    config: SolverConfig
    upright: bool  # whether sizes come mainly from heights
    counts: np.ndarray  # (V, S) boxes in each image
    scene: np.ndarray  # (N,)
    view: np.ndarray  # (N,)
    source: np.ndarray  # (N,) each box's index in the scenes as given, one scene after another
    points: np.ndarray  # (N, 3) the centre's x and y and the size, in undistorted pixels
    feet: np.ndarray  # (N, 2) the middle of the bottom edge, undistorted
    extra_variances: np.ndarray  # (3, N) that the image border, or a changing shape, adds to ``points``
    frames: np.ndarray  # (V, 4) the corners of what each camera sees
    classes: np.ndarray | None  # (N,) int; −1 may be any class
    log_scores: np.ndarray  # (N,) of the detector's score over its best here, so in any unit; 0 without
    distances: np.ndarray | None  # (N, M) float32, between embeddings: to each box of the same scene

    def __len__(self) -> int:
        return len(self.view)

    @property
    def names(self) -> list[str]:
        return [camera.name for camera in self.optics]

    @cached_property
    def image(self) -> np.ndarray:
        return self.view * self.counts.shape[1] + self.scene

    @cached_property
    def scene_starts(self) -> np.ndarray:
        """(S + 1,) where each scene's boxes start."""
        return np.append(0, self.counts.sum(axis=0).cumsum())

    @cached_property
    def column(self) -> np.ndarray:
        """(N,) each box's place in its scene, and so its column of ``distances``."""
        return np.arange(len(self)) - self.scene_starts[self.scene]

    @cached_property
    def occupied(self) -> np.ndarray:
        """(V, S) the images that hold boxes."""
        return self.counts > 0

    @cached_property
    def has_scores(self) -> bool:
        """Whether the boxes are a detector's."""
        return bool(self.log_scores.any())

    @cached_property
    def table(self) -> np.ndarray:
        """(n, images) each image's boxes, padded with −1."""
        counts = self.counts.T
        starts = (counts.cumsum() - counts.ravel()).reshape(counts.shape).T.ravel()
        places = np.arange(max(self.counts.max(initial=0), 1))[:, None]
        return np.where(places < self.counts.ravel(), starts + places, -1)

    @cached_property
    def columns(self) -> np.ndarray:
        """(n, images) the ``column`` of each image's boxes, padded with its last one's."""
        return self.column[np.maximum.accumulate(self.table)]

    @cached_property
    def peers(self) -> np.ndarray:
        """(N, M) the box behind each entry of ``distances``, padded with −1."""
        boxes = self.scene_starts[:-1, None] + np.arange(np.diff(self.scene_starts).max(initial=0))
        return np.where(boxes < self.scene_starts[1:, None], boxes, -1).astype(np.int32)[self.scene]

    @cached_property
    def segments(self) -> np.ndarray:
        """(N, V + 1) how many entries of a box's row of ``distances`` are each view's, and then padding."""
        totals = self.counts.sum(axis=0)
        return np.vstack([self.counts, totals.max(initial=0) - totals]).T[self.scene]

    @cached_property
    def across(self) -> np.ndarray:
        """(N, M) the entries of ``distances`` that are between two views."""
        views = len(self.optics)
        other = np.arange(views + 1) != self.view[:, None]
        other[:, views] = False
        return other.repeat(self.segments.ravel()).reshape(len(self), -1)

    @cached_property
    def cross_distances(self) -> np.ndarray:
        """(N, M) the ``distances`` between two views, and infinity for the rest."""
        assert self.distances is not None
        return np.where(self.across, self.distances, np.float32(np.inf))

    @cached_property
    def cross_moments(self) -> np.ndarray:
        """The `moments` of the distances between two views."""
        assert self.distances is not None
        return moments(self.distances[self.across])

    @cached_property
    def sparsity(self) -> np.ndarray:
        """(N,) the area over which its image's boxes are spread, over the box's own.

        It is that of a uniform spread like the centres'. A few boxes count as three sizes apart.
        """
        image, count = self.image, self.counts.ravel()[self.image]
        x, y, size = self.points.T
        dx, dy = (value - np.bincount(image, value)[image] / count for value in (x, y))
        xx, yy, xy, sizes = (np.bincount(image, value)[image] for value in (dx * dx, dy * dy, dx * dy, size))
        floor = 2 * (3 * sizes / count) ** 2
        return 12 * np.sqrt((xx + floor) * (yy + floor) - xy**2) / (count + 1) / size**2

    @cached_property
    def novelty(self) -> np.ndarray:
        """(N,) one over the number of scenes that repeat the box, so that a parked car counts once."""
        weights = np.ones(len(self))
        if self.counts.shape[1] > 1:
            from scipy.spatial import KDTree

            for view in np.flatnonzero(self.counts.any(axis=1)):
                own = self.view == view
                x, y, size = self.points[own].T
                typical = np.median(size)
                places = np.column_stack([x / typical, y / typical, np.log(size)])
                near = KDTree(places).query_ball_point(places, self.config.repeat_radius, return_length=True)
                weights[own] = 1 / near
        return weights

    def per_view(self, reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
        """(N, M) ``values`` to (N, V + 1): reduced over each of the `segments`, and zero for an empty one."""
        lengths = self.segments.ravel()
        result, filled = np.zeros(len(lengths), values.dtype), lengths > 0
        result[filled] = reduction.reduceat(values.ravel(), (lengths.cumsum() - lengths)[filled])
        return result.reshape(self.segments.shape)

    @cached_property
    def mutual_neighbours(self) -> Pairs:
        """The pairs of boxes that are each the other's nearest in its view."""
        distances = self.cross_distances
        least = self.per_view(np.minimum, distances).repeat(self.segments.ravel()).reshape(distances.shape)
        nearest = (distances == least) & self.across
        first, column = np.divmod(nearest.ravel().nonzero()[0], nearest.shape[1])
        second = first - self.column[first] + column
        mutual = nearest[second, self.column[first]]
        return first[mutual], second[mutual]

    def per_image(self, values: np.ndarray) -> np.ndarray:
        """(V, S) sums of (N,) ``values``."""
        return np.bincount(self.image, values, self.counts.size).reshape(self.counts.shape)


def moments(values: np.ndarray) -> np.ndarray:
    """(3,) float64: how many ``values`` there are, their sum, and the sum of their squares."""
    values = values.astype(float)
    return np.array([len(values), values.sum(), values @ values])


def optics_of(scenes: Sequence[Scene], calibrated: bool = False) -> tuple[Optics, ...]:
    """The scenes' cameras, most boxes first, so that neither names nor order decide anything.

    Their calibration is left out unless ``calibrated``. Raises if a camera's images change size.
    """
    seen: dict[str, list[View]] = {}
    sizes: dict[str, Size] = {}
    for scene in scenes:
        for view in scene.views:
            seen.setdefault(view.camera, []).append(view)
            if sizes_differ(view.size, size := sizes.get(view.camera)):
                raise InputError(
                    f"scene {scene.name}: camera {view.camera} changes size, {size} to {view.size}"
                )
            sizes[view.camera] = size or view.size
    ranked = []
    for name, views in seen.items():
        corners = np.concatenate([view.boxes for view in views])
        calibration = views[0].calibration if calibrated else None
        size = sizes[name] or (calibration.size if calibration else None)
        optics = (
            Optics.stated(name, size, calibration)
            if size
            else Optics(name, None, _border(corners), calibration)
        )
        ranked.append(((-len(corners), np.sort(corners, axis=0).tobytes()), optics))
    return tuple(optics for _, optics in sorted(ranked, key=lambda entry: entry[0]))


def sizes_differ(first: Size, second: Size) -> bool:
    return first is not None and second is not None and tuple(first) != tuple(second)


def _border(corners: np.ndarray) -> tuple[float, float]:
    """The image's last column and row, where different boxes end at the same largest one."""
    border = [np.inf, np.inf]
    for axis in (0, 1) if len(corners) >= _BOXES_ON_BORDER else ():
        ends = corners[:, 2 + axis]
        if len(set(corners[ends == ends.max(), axis].tolist())) >= _BOXES_ON_BORDER:
            border[axis] = float(ends.max())
    return border[0], border[1]


def arrange(
    samples: Sequence[Sample], optics: tuple[Optics, ...], config: SolverConfig, upright: bool | None = None
) -> Boxes:
    """The boxes of scenes whose cameras are all among ``optics``. Raises for a box or embedding of no use.

    ``upright`` is taken from the boxes' shapes unless it is given.
    """
    places = {camera.name: place for place, camera in enumerate(optics)}
    views = [view for scene, _ in samples for view in scene.views]
    slots = [(places[view.camera], s) for s, (scene, _) in enumerate(samples) for view in scene.views]
    view, scene = np.repeat(np.array(slots, int).reshape(-1, 2), [len(v) for v in views], axis=0).T
    corners = np.concatenate([np.empty((0, 4)), *(v.boxes for v in views)])
    _check_corners(corners, samples)
    vectors = _embeddings(samples)
    ties = [] if vectors is None else [vectors[:, 0], vectors.sum(axis=1)]  # tell equal boxes apart
    source = np.lexsort([*ties, *corners.T[::-1], view, scene])
    view, scene, corners = view[source], scene[source], corners[source]
    shape = len(optics), len(samples)
    counts = np.bincount(view * shape[1] + scene, minlength=shape[0] * shape[1]).reshape(shape)

    borders = np.array([camera.border for camera in optics], float).reshape(-1, 2)
    near, (centre_noise, size_noise) = config.border_pixels, config.clipped_noise
    touches = (np.abs(corners[:, :2]) <= near) | (np.abs(corners[:, 2:] - borders[view]) <= near)
    clipped = np.column_stack([touches * centre_noise**2, touches.any(axis=1) * size_noise**2])
    centres, sides, feet = _undistorted(corners, view, optics)
    if upright is None:
        upright = bool(2 * np.count_nonzero(sides[:, 1] > config.upright_aspect * sides[:, 0]) > len(sides))
    shapes = sides[:, 0] / sides[:, 1]
    sizes = (
        UPRIGHT_SIZE * sides[:, 1] * (shapes / UPRIGHT_SIZE**2) ** (config.upright_width if upright else 0.5)
    )
    scores = np.concatenate([[], *(np.ones(len(v)) if v.scores is None else v.scores for v in views)])
    if (classes := _classes(views)) is not None:
        classes = classes[source]
        clipped += _shape_variance(np.log(shapes), classes)[:, None] * np.square(config.shape_noise)
    return Boxes(
        optics,
        config,
        upright,
        counts,
        scene,
        view,
        source,
        np.column_stack([centres, sizes]),
        feet,
        np.ascontiguousarray(clipped.T),
        _frames(corners, view, borders),
        classes if config.match_classes else None,
        np.log(np.clip(scores / scores.max(initial=1e-30), config.least_score, 1))[source],
        None if vectors is None else _distances(vectors[source], counts.sum(axis=0)),
    )


def _check_corners(corners: np.ndarray, samples: Sequence[Sample]) -> None:
    usable = (np.abs(corners) < _FARTHEST).all(axis=1) & (corners[:, 2:] >= corners[:, :2]).all(axis=1)
    if not usable.all():
        names = [
            f"scene {scene.name}, camera {view.camera}, box {index + 1}"
            for scene, _ in samples
            for view in scene.views
            for index in range(len(view))
        ]
        raise InputError(f"{names[usable.argmin()]}: the box is inverted, or holds NaN or enormous values")


def _embeddings(samples: Sequence[Sample]) -> np.ndarray | None:
    """(N, D) float64, or None if the scenes have none."""
    if all(vectors is None for _, vectors in samples):
        return None
    parts: list[np.ndarray] = []
    for scene, given in samples:
        if len(scene):
            parts.append(np.empty((len(scene), 0)) if given is None else scene.checked_embeddings(given))
            if parts[-1].shape[1] != parts[0].shape[1]:
                raise InputError(f"scene {scene.name}: all scenes need embeddings of one width, or none")
    return np.concatenate(parts) if parts and parts[0].shape[1] else None


def _classes(views: Sequence[View]) -> np.ndarray | None:
    """Classes that come with subclasses are a data set's answers, like its identities, and are not read."""
    columns = [view.classes if view.subclasses is None else None for view in views]
    if all(column is None for column in columns):
        return None
    parts = [np.full(len(v), "") if c is None else c.astype(str) for v, c in zip(views, columns, strict=True)]
    names, codes = np.unique(np.concatenate([[""], *parts]), return_inverse=True)
    return codes[1:] - 1 if len(names) > 2 else None


def _shape_variance(log_shapes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(N,) how much more each box's class varies in shape than the steadiest class does.

    A car looks long from one camera and short from another, so its boxes fit less well than a person's.
    """
    counts = np.bincount(classes + 1)
    means = np.bincount(classes + 1, log_shapes) / np.maximum(counts, 1)
    variances = np.bincount(classes + 1, (log_shapes - means[classes + 1]) ** 2) / np.maximum(counts - 1, 1)
    return np.maximum(variances - variances[counts > 2].min(initial=np.inf), 0)[classes + 1]


def _undistorted(
    corners: np.ndarray, view: np.ndarray, optics: Sequence[Optics]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(N, 2) each: centres, widths and heights, and foot points, as through perfect lenses."""
    centres, sides = box_centres(corners), corners[:, 2:] - corners[:, :2]
    feet = np.column_stack([centres[:, 0], corners[:, 3]])
    for place, camera in enumerate(optics):
        if camera.calibration is not None and camera.calibration.distorts:
            own = view == place
            landmarks = centres[own, None] + sides[own, None] / 2 * _LANDMARKS
            moved = camera.calibration.undistort(landmarks.reshape(-1, 2)).reshape(-1, 5, 2)
            centres[own], feet[own] = moved[:, 0], moved[:, 2]
            sides[own] = np.linalg.norm(moved[:, 1:3] - moved[:, 3:], axis=2)
    return centres, sides + 1, feet


def _frames(corners: np.ndarray, view: np.ndarray, borders: np.ndarray) -> np.ndarray:
    """(V, 4) the images' corners, and the boxes' extent where those are unknown."""
    frames = np.column_stack([np.zeros_like(borders), borders])
    for place in np.flatnonzero(np.isinf(borders).any(axis=1)):
        own = corners[view == place]
        frames[place] = (*own[:, :2].min(axis=0), *own[:, 2:].max(axis=0)) if len(own) else 0
    return frames


def _distances(vectors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(N, M) Euclidean distances within each scene, whose numbers of boxes are ``counts``."""
    distances = np.zeros((len(vectors), counts.max()), np.float32)
    ends = counts.cumsum()
    # A large common offset would cancel the digits that matter, and a large unit overflow in float32.
    vectors = vectors - vectors[(ends - counts).repeat(counts)]
    unit = float(max(vectors.max(), -vectors.min())) or 1.0
    vectors = (vectors * (1 / unit)).astype(np.float32)
    lengths = np.einsum("nd,nd->n", vectors, vectors)
    for end, count in zip(ends.tolist(), counts.tolist(), strict=True):
        own = slice(end - count, end)
        distances[own, :count] = (-2 * vectors[own]) @ vectors[own].T + (lengths[own] + lengths[own, None])
    np.sqrt(distances.clip(0, None, out=distances), out=distances)
    distances *= unit
    return distances
