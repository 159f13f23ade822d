"""Labels, which say which boxes show one object, and the index arrays that sum over objects.

Labels are (N,) arrays that hold the index of the first box of each box's object, or −1 for a box not yet
placed. An object never has two boxes in one view.
"""

from collections.abc import Sequence

import numpy as np

from mmmcia.association.solver.boxes import Boxes
from mmmcia.structures import Scene
from mmmcia.utils.groups import starts_of


class Objects:
    """The K objects that n chosen boxes belong to, in the order of their labels.

    Attributes:
        boxes: (n,) the chosen boxes, sorted by object.
        owner: (n,) each one's object, from 0.
        starts: (K,) where each object's boxes start.
        labels: (K,) each object's.
    """

    def __init__(self, labels: np.ndarray, chosen: np.ndarray) -> None:
        """``chosen`` (N,) masks boxes that are placed."""
        boxes = chosen.nonzero()[0]
        self.boxes = boxes[labels[boxes].argsort(kind="stable")]
        first = starts_of(own := labels[self.boxes])
        self.starts, self.owner, self.labels = first.nonzero()[0], first.cumsum() - 1, own[first]

    def __len__(self) -> int:
        return len(self.starts)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """(…, n) values of the boxes to (…, K) sums."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def members(self, boxes: Boxes) -> np.ndarray:
        """(V, K) each object's box in each view, or −1."""
        table = np.full((len(boxes.optics), len(self.starts)), -1)
        table[boxes.view[self.boxes], self.owner] = self.boxes
        return table


def unplaced(boxes: Boxes) -> np.ndarray:
    """Labels that place no box."""
    return np.full(len(boxes), -1)


def canonical(labels: np.ndarray) -> np.ndarray:
    """Any integers from −1, for boxes not placed, as labels. Equal ones must lie in one scene."""
    first = np.full(labels.max(initial=0) + 2, len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    first[-1] = -1
    return first[labels]


def true_labels(boxes: Boxes, scenes: Sequence[Scene]) -> np.ndarray:
    """The labels that the identities of the boxes' ``scenes`` give. A box without one stands alone."""
    codes = np.concatenate([np.empty(0, int), *(scene.codes() for scene in scenes)])[boxes.source]
    return canonical(np.unique(boxes.scene * (codes.max(initial=0) + 1) + codes, return_inverse=True)[1])
