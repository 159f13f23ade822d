"""A scene's boxes as the solver reads them: in an order that comes from the data, without labels."""

from dataclasses import dataclass

import numpy as np

from mmmcia.structures import Scene, View, box_centres
from mmmcia.utils.errors import InputError

Sample = tuple[Scene, np.ndarray | None]  # a scene and its embeddings

_FARTHEST = 1e7  # pixels
_BORDER = 1.5  # pixels; an edge this near the image's was probably clipped
_CLIPPED_VARIANCE = 0.15**2, 0.25**2  # of a clipped box's centre and size, in object sizes


@dataclass(frozen=True, eq=False)
class Boxes:
    """N boxes, sorted by view and within each view."""

    views: tuple[View, ...]  # for their cameras; the boxes in them are not in this order
    spans: tuple[slice, ...]  # each view's boxes
    view: np.ndarray  # (N,) each box's view
    source: np.ndarray  # (N,) each box's index in the scene
    points: np.ndarray  # (N, 3) the centre's x and y and the size √(width·height), in pixels
    clipped: np.ndarray  # (N, 3) variance that the image border adds to those three
    frames: np.ndarray  # (V, 4) the corners of what each view sees
    areas: np.ndarray  # (V,) square pixels over which each view's boxes are spread
    distances: np.ndarray | None  # (N, N) float32, between embeddings

    def __len__(self) -> int:
        return len(self.view)

    @property
    def counts(self) -> np.ndarray:
        """(V,) boxes in each view."""
        return np.bincount(self.view, minlength=len(self.views))


def arrange(
    scene: Scene, embeddings: np.ndarray | None, undistort: bool = False, keep_views: bool = False
) -> Boxes:
    """Sort the boxes, and the views unless ``keep_views``, so that no result depends on order or names."""
    vectors = checked(scene, embeddings)
    corners = np.concatenate([np.empty((0, 4)), *(view.boxes for view in scene.views)])
    # Equal boxes are told apart by their embeddings' bytes.
    keys = [(*box, vector.tobytes()) for box, vector in zip(corners.tolist(), vectors, strict=True)]
    offsets = scene.offsets.tolist()
    members = [sorted(range(*offsets[v : v + 2]), key=keys.__getitem__) for v in range(len(scene.views))]
    order = list(range(len(members)))
    if not keep_views:
        order.sort(key=lambda v: (-len(members[v]), [keys[i] for i in members[v]]))
    views = tuple(scene.views[v] for v in order)
    source = np.array([index for v in order for index in members[v]], np.intp)
    ends = np.cumsum([0, *map(len, views)]).tolist()
    spans = tuple(map(slice, ends, ends[1:]))
    view = np.repeat(np.arange(len(views)), np.diff(ends))

    corners = corners[source]
    limits = np.array([v.size or (np.inf, np.inf) for v in views], float).reshape(-1, 2)[view] - 1
    touches = (np.abs(corners[:, :2]) <= _BORDER) | (np.abs(corners[:, 2:] - limits) <= _BORDER)
    clipped = np.column_stack([touches * _CLIPPED_VARIANCE[0], touches.any(axis=1) * _CLIPPED_VARIANCE[1]])
    points = np.empty((len(source), 3))
    frames, areas = np.zeros((len(views), 4)), np.ones(len(views))
    for v, span in enumerate(spans):
        if len(views[v]):
            points[span] = _points(corners[span], views[v], undistort)
            extent = [*corners[span, :2].min(axis=0), *corners[span, 2:].max(axis=0)]
            frames[v] = (0, 0, *size) if (size := views[v].size) else extent
            areas[v] = _area(points[span])
    distances = None if embeddings is None else _distances(vectors[source])
    return Boxes(views, spans, view, source, points, clipped, frames, areas, distances)


def checked(scene: Scene, embeddings: np.ndarray | None) -> np.ndarray:
    """The embeddings as (N, D) float64, with D = 0 for none. Raises for a box or an embedding of no use."""
    for view in scene.views:
        usable = (np.abs(view.boxes) < _FARTHEST).all(axis=1) & (view.boxes[:, 2:] >= view.boxes[:, :2]).all(
            axis=1
        )
        for index in np.flatnonzero(~usable):
            box = f"scene {scene.name}, camera {view.camera}, box {index + 1}"
            raise InputError(f"{box}: the box is inverted, or holds NaN or enormous values")
    return np.empty((len(scene), 0)) if embeddings is None else scene.checked_embeddings(embeddings)


def _points(corners: np.ndarray, view: View, undistort: bool) -> np.ndarray:
    centres, sides = box_centres(corners), corners[:, 2:] - corners[:, :2]
    if undistort and view.calibration is not None:
        steps = sides[:, None] / 2 * np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
        moved = view.calibration.undistort((centres[:, None] + steps).reshape(-1, 2)).reshape(-1, 5, 2)
        centres, sides = moved[:, 0], np.linalg.norm(moved[:, 1:3] - moved[:, 3:], axis=2)
    return np.column_stack([centres, np.sqrt((sides + 1).prod(axis=1))])


def _area(points: np.ndarray) -> float:
    """The area of a uniform spread like that of the centres. A few boxes count as three sizes apart."""
    offsets = points[:, :2] - points[:, :2].mean(axis=0)
    scatter = offsets.T @ offsets + 2 * (3 * points[:, 2].mean()) ** 2 * np.eye(2)
    return float(12 * np.sqrt(np.linalg.det(scatter)) / (len(points) + 1))


def _distances(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors[:1]  # a large common offset would cancel the digits that matter
    squares = centred @ centred.T
    lengths = squares.diagonal().copy()
    squares *= -2
    squares += lengths
    squares += lengths[:, None]
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares).astype(np.float32)
