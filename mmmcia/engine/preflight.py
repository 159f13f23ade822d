"""Finding bad data before training starts, not hours in."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mmengine import dist

from mmmcia.datasets.base import PatchDataset
from mmmcia.utils.images import read_image
from mmmcia.utils.progress import progress


def check_images(dataset: PatchDataset) -> None:
    """Decode every image that has a box, at an eighth of its size. Processes share the work."""

    def check(index: int) -> None:
        for view in dataset.group(index)[0]:
            if len(view) and isinstance(view.image, Path):
                read_image(view.image, reduction=8)

    groups = range(dist.get_rank(), len(dataset), dist.get_world_size())
    with ThreadPoolExecutor() as pool:
        for _ in progress(pool.map(check, groups), "Checking images", len(groups)):
            pass
