"""Single objects seen by several cameras, as a crop table for re-identification."""

from functools import partial
from pathlib import Path

import numpy as np

from mmmcia.datasets.generated.arrangement import turn
from mmmcia.datasets.generated.output import for_each_item, prepare_folder
from mmmcia.datasets.generated.products import CLASSES, Product, make_product
from mmmcia.datasets.generated.render import render
from mmmcia.datasets.generated.rig import Station, aim, random_response
from mmmcia.datasets.generated.seeds import stream
from mmmcia.datasets.generated.stage import build_stage
from mmmcia.datasets.readers.delimited import write_table
from mmmcia.utils.files import PathLike
from mmmcia.utils.images import write_image

_SPLITS = ("train", "val", "test")
_ELEVATIONS = {"1": 20, "2": 50, "3": 30, "4": 65, "5": 25, "6": 40}  # degrees, for each camera
_LOOK_ALIKES = 3
_SIDE = 160  # pixels of the picture that a crop is cut from


def generate_crops(root: PathLike, *, train: int, test: int, seed: int = 0) -> None:
    """Write six crops of each identity under ``crops/``, and then ``crops.csv``.

    The columns are image, identity, camera and split; ``val`` has as many identities as ``test``.
    Identities come in threes that share a shape and a design, and no design is in two splits.
    """
    root = Path(root)
    counts = dict(zip(_SPLITS, (train, test, test), strict=True))
    prepare_folder(root / "generated-crops.json", [root / "crops.csv"], counts, seed)
    written = for_each_item(partial(_write_identity, root, seed), counts, "Generating crops")
    rows = [(*row, split) for split, crops in written for row in crops]
    write_table(root / "crops.csv", ("image", "identity", "camera", "split"), rows)


def _write_identity(root: Path, seed: int, split: str, index: int) -> list[tuple[str, str, str]]:
    """Save one object's crops, and return the image, identity and camera of each."""
    family, variant = divmod(index, _LOOK_ALIKES)
    product = make_product(seed, CLASSES + family * len(_SPLITS) + _SPLITS.index(split), variant, tile=64)
    rng = stream(seed, "identity", split, index)
    identity = f"{split}-{index:04d}"
    rows = []
    for camera, elevation in _ELEVATIONS.items():
        image = f"crops/{identity}-0{camera}.jpg"
        response = random_response(stream(seed, "response", camera))
        write_image(root / image, _photograph(rng, product, elevation, response))
        rows.append((image, identity, camera))
    return rows


def _photograph(
    rng: np.random.Generator, product: Product, elevation: float, response: np.ndarray
) -> np.ndarray:
    """A loose crop. The pose, table and light are new each time, so only the object tells its identity."""
    solid, _ = turn(rng, product)
    stage = build_stage(rng, [solid], [product.texture], density=200)
    centre = np.array([0, 0, solid.corners[..., 2].max() / 2])
    distance = rng.uniform(0.6, 1.0)
    focal = rng.uniform(0.3, 0.4) * _SIDE * distance / np.linalg.norm(solid.corners - centre, axis=2).max()
    lens = np.array([[focal, 0, _SIDE / 2], [0, focal, _SIDE / 2], [0, 0, 1]])
    camera = aim(
        lens, centre, rng.uniform(0, 360), elevation + rng.uniform(-5, 5), distance, rng.normal(0, 5)
    )
    picture = render(stage, Station(camera, response), (_SIDE, _SIDE))
    left, top, right, bottom = picture.boxes[0] + rng.integers(2, 12, 4) * (-1, -1, 1, 1)
    return picture.pixels[top : bottom + 1, left : right + 1]
