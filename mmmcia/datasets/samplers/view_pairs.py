"""The triplets of MessyTable and ViT-P3DE."""

import numpy as np

from mmmcia.datasets.samplers.base import Draw, StepSampler, scenes_of
from mmmcia.datasets.scenes import SceneDataset
from mmmcia.registry import DATA_SAMPLERS
from mmmcia.structures import Scene
from mmmcia.utils.errors import InputError


def shared_objects(scene: Scene) -> np.ndarray:
    """(views, views): how many objects two views both hold; 0 on the diagonal."""
    seen = scene.tally(scene.codes())
    return seen.T @ seen * (1 - np.eye(len(scene.views), dtype=np.int64))


def draw_triplets(scene: Scene, first: int, second: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 3) of the scene's boxes: an anchor in the first view, its match and a negative in the second.

    Up to 50% of the negatives share the anchor's subclass, and up to 30% only its class. A triplet
    repeats only when the views hold too few.
    """
    ids, classes, subclasses = (scene.codes(column) for column in ("identities", "classes", "subclasses"))
    one, other = (np.flatnonzero(scene.view_of_box == view) for view in (first, second))
    rows, columns = np.nonzero(ids[one, None] == ids[other])
    match, negative = np.nonzero(columns[:, None] != np.arange(len(other)))
    triplets = rng.permutation(np.column_stack([one[rows[match]], other[columns[match]], other[negative]]))
    copy, alike = (codes[triplets[:, 0]] == codes[triplets[:, 2]] for codes in (subclasses, classes))
    wanted = np.concatenate([
        np.flatnonzero(copy)[: count // 2],
        np.flatnonzero(alike & ~copy)[: count * 3 // 10],
        np.flatnonzero(~alike & ~copy),
    ])  # fmt: skip
    order = np.concatenate([wanted, np.setdiff1d(np.arange(len(triplets)), wanted)])
    return triplets[np.resize(order, count)]


@DATA_SAMPLERS.register_module()
class ViewPairSampler(StepSampler):
    """An epoch visits every ordered pair of views that can give a triplet.

    A step holds each distinct crop once, with the ``triplets`` as indices into them.
    """

    def __init__(
        self,
        dataset: SceneDataset,
        view_pairs: int = 3,
        triplets: int = 64,
        seed: int | None = None,
        pad: bool | None = None,
    ) -> None:
        super().__init__(dataset, seed, pad)
        self.dataset = scenes_of(dataset, "ViewPairSampler")
        self.view_pairs = view_pairs
        self.triplets = self.batch_size = triplets
        usable = [np.argwhere((shared_objects(s) > 0) & (np.diff(s.offsets) > 1)) for s in dataset.scenes()]
        scenes = np.arange(len(usable)).repeat([len(pairs) for pairs in usable])
        self.pairs = np.column_stack([scenes, np.concatenate(usable)])  # scene, first view, second view
        if len(self.pairs) < view_pairs or triplets < view_pairs:
            raise InputError(
                f"{dataset.source}: a step needs {view_pairs} view pairs that can give a triplet, "
                f"and a triplet for each; there are {len(self.pairs)} such pairs and {triplets} triplets"
            )
        self.steps = -(-len(self.pairs) // view_pairs)

    def draw(self, step: int, rng: np.random.Generator) -> Draw:
        pairs = self.pairs[self.in_turn(step, len(self.pairs), self.view_pairs)]
        crops, labels = [], []
        for number, (index, first, second) in enumerate(pairs):
            scene, offset = self.dataset.scene(index), self.dataset.offsets[index]
            boxes = draw_triplets(scene, first, second, len(range(number, self.triplets, len(pairs))), rng)
            crops.append(offset + boxes)
            labels.append(2 * offset + scene.codes()[boxes])  # a scene has fewer codes than twice its boxes
        distinct, place, triplets = np.unique(np.concatenate(crops), return_index=True, return_inverse=True)
        return distinct, np.concatenate(labels).ravel()[place], {"triplets": triplets.reshape(-1, 3)}
