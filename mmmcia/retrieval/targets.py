"""Which gallery entries are a query's targets and which are junk, from labels alone."""

import numpy as np

from mmmcia.utils.errors import InputError

UNKNOWN = -1


class Targets:
    """The labels of queries and a gallery, as codes.

    With ``same_items``, query i is gallery entry i, and is junk to itself whatever its camera.

    Attributes:
        camera_names: The text of each camera code.
        query_cameras, gallery_cameras: (Q,) and (G,) codes, ``UNKNOWN`` where there is no camera.
        scored: Indices of the queries that have a target, ascending.
    """

    def __init__(
        self,
        query_identities: np.ndarray,
        query_cameras: np.ndarray | None,
        gallery_identities: np.ndarray,
        gallery_cameras: np.ndarray | None,
        same_items: bool = False,
    ) -> None:
        self._same_items = same_items
        _, query, gallery = encode(query_identities, gallery_identities)
        self.camera_names, self.query_cameras, self.gallery_cameras = encode(
            np.full(len(query), "") if query_cameras is None else query_cameras,
            np.full(len(gallery), "") if gallery_cameras is None else gallery_cameras,
        )
        self._order = np.argsort(gallery, kind="stable")
        self._starts = np.searchsorted(gallery[self._order], query, "left")
        stops = np.searchsorted(gallery[self._order], query, "right")
        self._stops = np.where(query == UNKNOWN, self._starts, stops)
        self.scored = np.flatnonzero([len(self.of(index)) for index in range(len(query))])

    def same_identity(self, index: int) -> np.ndarray:
        """Gallery indices of a query's targets and junk, ascending. All other entries are errors."""
        return self._order[self._starts[index] : self._stops[index]]

    def of(self, index: int) -> np.ndarray:
        """Gallery indices of a query's targets, ascending."""
        entries, camera = self.same_identity(index), self.query_cameras[index]
        if camera != UNKNOWN:
            return entries[self.gallery_cameras[entries] != camera]
        return entries[entries != index] if self._same_items else entries

    @property
    def removes_junk(self) -> bool:
        return bool((self.query_cameras != UNKNOWN).any() and (self.gallery_cameras != UNKNOWN).any())

    def require_some(self) -> None:
        """Raise an InputError that names the cause if no query has a target."""
        if not len(self.query_cameras):
            raise InputError("there are no queries to score")
        if not len(self.gallery_cameras):
            raise InputError("the gallery is empty")
        if len(self.scored):
            return
        matched = self._stops - self._starts > self._same_items
        if matched.any():
            cameras = np.unique(self.query_cameras[matched])
            seen = f"camera {self.camera_names[cameras[0]]}" if len(cameras) == 1 else "one camera"
            cause = (
                f"each identity is seen by {seen} only, and matches from the query's own camera are junk. "
                "Add images from another camera, or leave the cameras out to count those matches"
            )
        elif self._same_items:
            cause = "no identity has two images"
        else:
            cause = "no query's identity appears in the gallery. Check that both name identities alike"
        raise InputError(f"no query has a target: {cause}")


def check_targets(
    query_identities: np.ndarray,
    query_cameras: np.ndarray | None,
    gallery_identities: np.ndarray,
    gallery_cameras: np.ndarray | None,
    *,
    same_items: bool = False,
) -> None:
    """Raise the InputError that scoring would, if no query has a target, before any embedding exists.

    For ``score_leave_one_out``, give the items' labels twice and set ``same_items``.
    """
    Targets(query_identities, query_cameras, gallery_identities, gallery_cameras, same_items).require_some()


def encode(first: np.ndarray, second: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The sorted names in two columns of labels, and each column as indices into them. "" is ``UNKNOWN``."""
    text = np.concatenate([np.asarray(first).astype(str), np.asarray(second).astype(str)])
    names, codes = np.unique(np.append(text, ""), return_inverse=True)
    codes = codes[:-1] - 1  # "" sorts first
    return names[1:].tolist(), codes[: len(first)], codes[len(first) :]
