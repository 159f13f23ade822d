"""Images of one object each, as re-identification data sets hold them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Crops:
    """Columns of text with one entry a crop. "" is an unknown identity or camera.

    Arrays rather than objects, so that forked workers share them and copy nothing.
    """

    images: np.ndarray  #: (n,) absolute paths of files, or other names
    identities: np.ndarray  #: (n,)
    cameras: np.ndarray  #: (n,)

    def __len__(self) -> int:
        return len(self.images)

    def select(self, index: np.ndarray | slice) -> "Crops":
        return Crops(self.images[index], self.identities[index], self.cameras[index])

    def __add__(self, other: "Crops") -> "Crops":
        return Crops(
            np.concatenate([self.images, other.images]),
            np.concatenate([self.identities, other.identities]),
            np.concatenate([self.cameras, other.cameras]),
        )
