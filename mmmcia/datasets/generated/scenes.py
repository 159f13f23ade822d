"""Table scenes in MessyTable's format."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from mmmcia.datasets.generated.arrangement import DIFFICULTIES, arrange, choose_products
from mmmcia.datasets.generated.output import for_each_item, prepare_folder
from mmmcia.datasets.generated.products import Product, catalogue
from mmmcia.datasets.generated.render import render
from mmmcia.datasets.generated.rig import CAMERAS, intrinsics, set_up
from mmmcia.datasets.generated.seeds import stream
from mmmcia.datasets.generated.stage import Stage, build_stage
from mmmcia.structures import Camera
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, write_json
from mmmcia.utils.images import write_image

_SCENES_IN_SET_UP = 10


def generate_scenes(
    root: PathLike, *, train: int, val: int, test: int, seed: int = 0, size: tuple[int, int] = (1920, 1080)
) -> None:
    """Write that many scenes as ``images/<scene>-0<camera>.jpg``, and then ``labels/<split>.json``.

    A scene depends on the seed, its split and its index alone. Scenes are easy, medium and hard in turn,
    and the test scenes are listed again in ``test_easy``, ``test_medium`` and ``test_hard``.
    """
    root = Path(root)
    counts = {"train": train, "val": val, "test": test}
    if not 64 <= min(size) <= max(size) <= 8192:
        raise InputError(f"each side of an image must be 64 to 8192 pixels, not {size[0]}×{size[1]}")
    labels: dict[str, dict] = {split: {} for split in (*counts, *(f"test_{name}" for name in DIFFICULTIES))}
    paths = {split: root / "labels" / f"{split}.json" for split in labels}
    prepare_folder(root / "generated-scenes.json", paths.values(), counts, seed)
    lenses = intrinsics(seed, size)
    write = partial(_write_scene, root, catalogue(seed, tile=max(size) // 15), lenses, seed, size)
    for split, (name, scene) in for_each_item(write, counts, "Generating scenes"):
        labels[split][name] = scene
        if split == "test":
            labels[f"test_{scene['difficulty']}"][name] = scene
    matrices = {name: lens.ravel().tolist() for name, lens in zip(CAMERAS, lenses, strict=True)}
    for split, scenes in labels.items():
        content = {"generated": {"seed": seed}, "image_size": size, "intrinsics": matrices, "scenes": scenes}
        write_json(paths[split], content)


def compose(
    rng: np.random.Generator, products: list[Product], difficulty: str, size: tuple[int, int]
) -> tuple[list[int], Stage]:
    """Lay one table. Returns each object's index in ``products``, and the stage."""
    chosen = choose_products(rng, products, DIFFICULTIES[difficulty])
    objects = [products[index] for index in chosen]
    solids = arrange(rng, objects, DIFFICULTIES[difficulty])
    return chosen, build_stage(rng, solids, [product.texture for product in objects], max(size) / 3)


def _write_scene(
    root: Path,
    products: list[Product],
    lenses: list[np.ndarray],
    seed: int,
    size: tuple[int, int],
    split: str,
    index: int,
) -> tuple[str, dict[str, Any]]:
    """Save one scene's images, and return its name and its labels."""
    name = f"{split}-{index // _SCENES_IN_SET_UP:04d}-{index % _SCENES_IN_SET_UP}"
    stations = set_up(stream(seed, "set-up", split, index // _SCENES_IN_SET_UP), lenses)
    rng = stream(seed, "scene", split, index)
    difficulty = list(DIFFICULTIES)[index % len(DIFFICULTIES)]
    chosen, stage = compose(rng, products, difficulty, size)
    # Ids and each view's order are shuffled, so that neither tells of stacking, copies or matches.
    ids = rng.permutation(len(chosen)) + 1
    cameras = {}
    for camera, station in zip(CAMERAS, stations, strict=True):
        picture = render(stage, station, size)
        write_image(root / "images" / f"{name}-0{camera}.jpg", picture.pixels)
        instances = {
            str(ids[i]): {"cls": products[chosen[i]].cls, "subcls": chosen[i], "pos": picture.boxes[i]}
            for i in rng.permutation(len(chosen)).tolist()
            if i in picture.boxes
        }
        cameras[camera] = {"extrinsics": _extrinsics(station.camera), "instances": instances}
    return name, {"difficulty": difficulty, "cameras": cameras}


def _extrinsics(camera: Camera) -> list[float]:
    """MessyTable's six numbers, which take the camera to the world."""
    return [*camera.centre.tolist(), *Rotation.from_matrix(camera.rotation.T).as_euler("xyz").tolist()]
