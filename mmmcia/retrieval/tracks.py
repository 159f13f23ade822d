"""A gallery of tracks, for VeRi-776's image-to-track protocol. A track is as near as its nearest image."""

import numpy as np

from mmmcia.retrieval.distances import Rows
from mmmcia.retrieval.embedded import Embedded
from mmmcia.utils.errors import InputError


class GalleryTracks:
    """The tracks of a gallery's images, in the order of their first images.

    Args:
        tracks: (G,) the track of each image, as text or integers. An image with "" is a track by itself.

    Attributes:
        identities, cameras: (T,) each track's. ``cameras`` is None if the gallery's is.
    """

    def __init__(self, gallery: Embedded, tracks: np.ndarray) -> None:
        names = np.asarray(tracks).astype(str)
        if names.shape != (len(gallery),):
            raise InputError(f"tracks has shape {names.shape}, for {len(gallery)} gallery embeddings")
        _, firsts, codes = np.unique(names, return_index=True, return_inverse=True)
        first_of = np.where(names == "", np.arange(len(names)), firsts[codes])
        self._order = first_of.argsort(kind="stable")
        firsts, self._starts = np.unique(first_of[self._order], return_index=True)

        def of_tracks(labels: np.ndarray, kind: str) -> np.ndarray:
            text = np.asarray(labels).astype(str)
            for image in np.flatnonzero(text != text[first_of])[:1]:
                both = f"'{text[first_of[image]]}' and '{text[image]}'"
                raise InputError(f"track {names[image]} has images of two {kind}, {both}")
            return text[firsts]

        self.identities = of_tracks(gallery.identities, "identities")
        self.cameras = None if gallery.cameras is None else of_tracks(gallery.cameras, "cameras")

    def __len__(self) -> int:
        return len(self.identities)

    def nearest(self, rows: Rows) -> Rows:
        """Each query's (G,) distances to images as (T,) distances to tracks."""
        for index, row in rows:
            yield index, np.minimum.reduceat(row[self._order], self._starts)
