"""MessyTable: ``labels/<split>.json`` beside ``images/<scene>-0<camera>.jpg``."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from mmmcia.structures import Camera, Scene, View, natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, read_json, read_text
from mmmcia.utils.images import first_size


class _Instance(msgspec.Struct, gc=False):
    pos: tuple[float, float, float, float]
    cls: int | str = ""
    subcls: int | str = ""


class _View(msgspec.Struct):
    instances: dict[str, _Instance]
    extrinsics: tuple[float, float, float, float, float, float] | None = None


class _Scene(msgspec.Struct):
    cameras: dict[str, _View]


class _Labels(msgspec.Struct):
    scenes: dict[str, msgspec.Raw]  # decoded one at a time, so that an error can name its scene
    intrinsics: dict[str, Annotated[list[float], msgspec.Meta(min_length=9, max_length=9)]] = {}
    image_size: tuple[int, int] | None = None  # generated scenes state theirs


def read_messytable(path: PathLike) -> list[Scene]:
    """Read one label file. Unless it states a size, each camera's first image is opened for one."""
    labels = read_json(path, _Labels)
    images = Path(path).absolute().parent.parent / "images"
    decoder = msgspec.json.Decoder(_Scene, strict=False)
    cameras: dict[tuple, Camera] = {}  # scenes of one set-up share their cameras
    sizes: dict[str, tuple[int, int]] = {}
    scenes = []
    for name, raw in labels.scenes.items():
        try:
            entries = decoder.decode(raw).cameras
            views = []
            for camera in sorted(entries, key=natural_key):
                entry = entries[camera]
                key = (camera, entry.extrinsics)
                if entry.extrinsics and camera in labels.intrinsics and key not in cameras:
                    cameras[key] = _camera(labels.intrinsics[camera], entry.extrinsics)
                image = images / f"{name}-0{camera}.jpg"
                if camera not in sizes:
                    sizes[camera] = labels.image_size or first_size([image], (1920, 1080))
                instances = entry.instances.values()
                views.append(
                    View(
                        camera,
                        np.array([instance.pos for instance in instances]).reshape(-1, 4),
                        image=image,
                        size=sizes[camera],
                        calibration=cameras.get(key),
                        identities=np.array(list(entry.instances), str),
                        classes=np.array([str(instance.cls) for instance in instances], str),
                        subclasses=np.array([str(instance.subcls) for instance in instances], str),
                    )
                )
            scene = Scene(name, tuple(views))
            # Of two boxes under one id, JSON readers keep the last. Counting is quick, and finding is not.
            if (text := bytes(raw)).count(b'"pos"') > len(scene):
                json.loads(text, object_pairs_hook=_refuse_repeats)
        except (msgspec.DecodeError, ValueError) as error:
            raise InputError(f"{path}: scene {name}: {error}") from error
        scenes.append(scene.check(path))
    if Path(path).read_bytes().count(b'"cameras"') > len(scenes):  # likewise of two scenes under one name
        try:
            json.loads(read_text(path), object_pairs_hook=_refuse_repeats)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    return scenes


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InputError(f"the id or key {key!r} appears twice in one place")


def read_difficulty(path: PathLike) -> dict[str, list[str]]:
    """The scene names in ``<split>_easy.json``, ``_medium`` and ``_hard``, where they lie beside ``path``."""
    files = {
        level: Path(f"{str(path).removesuffix('.json')}_{level}.json") for level in ("easy", "medium", "hard")
    }
    return {level: list(read_json(file, _Labels).scenes) for level, file in files.items() if file.is_file()}


def _camera(intrinsic: list[float], extrinsics: tuple[float, ...]) -> Camera:
    """The file's extrinsics take the camera to the world; ours go the other way."""
    from scipy.spatial.transform import Rotation  # slow to import, and crops have no cameras

    rotation = Rotation.from_euler("xyz", extrinsics[3:]).as_matrix().T
    return Camera(np.reshape(intrinsic, (3, 3)), rotation, -rotation @ extrinsics[:3])
