"""Batches of whole views, in which every crop is an anchor, a positive and a negative at once."""

import numpy as np

from mmmcia.datasets.samplers.base import Draw, StepSampler, scenes_of
from mmmcia.datasets.samplers.view_pairs import shared_objects
from mmmcia.datasets.scenes import SceneDataset
from mmmcia.registry import DATA_SAMPLERS
from mmmcia.utils.errors import InputError


@DATA_SAMPLERS.register_module()
class SceneSampler(StepSampler):
    """A step takes random ``views`` of each of ``scenes`` scenes; an epoch visits every scene once.

    Two of the views always share an object. Boxes without an identity are left out.

    Args:
        max_crops: for one scene. In a larger one, only some of the objects are taken.
    """

    def __init__(
        self,
        dataset: SceneDataset,
        scenes: int = 1,
        views: int = 4,
        max_crops: int = 256,
        seed: int | None = None,
        pad: bool | None = None,
    ) -> None:
        super().__init__(dataset, seed, pad)
        if views < 2 or max_crops < 2 * views:
            raise InputError("SceneSampler needs at least two views, and room for two crops in each")
        self.dataset = scenes_of(dataset, "SceneSampler")
        self.scenes = self.batch_size = scenes
        self.views = views
        self.max_crops = max_crops
        self.usable = np.flatnonzero([shared_objects(scene).any() for scene in dataset.scenes()])
        if len(self.usable) < scenes:
            raise InputError(
                f"{dataset.source}: a step needs {scenes} scenes in which two views share an object, "
                f"and there are {len(self.usable)}"
            )
        self.steps = len(self.usable) // scenes

    def draw(self, step: int, rng: np.random.Generator) -> Draw:
        crops, labels, views = [], [], []
        for index in self.usable[self.in_turn(step, len(self.usable), self.scenes)]:
            scene, offset = self.dataset.scene(index), self.dataset.offsets[index]
            pair = rng.choice(np.argwhere(shared_objects(scene)))
            others = rng.permutation(np.setdiff1d(np.arange(len(scene.views)), pair))
            chosen = np.isin(scene.view_of_box, [*pair, *others[: self.views - 2]])
            boxes = np.flatnonzero(chosen & (self.dataset.labels[offset : offset + len(scene)] >= 0))
            objects = np.unique(scene.codes()[boxes], return_inverse=True)[1]
            kept = np.sort(rng.permutation(len(boxes))[objects].argsort(kind="stable")[: self.max_crops])
            crops.append(offset + boxes[kept])
            labels.append(offset + objects[kept])
            views.append(offset + scene.offsets[scene.view_of_box[boxes[kept]]])
        return np.concatenate(crops), np.concatenate(labels), {"views": np.concatenate(views)}
