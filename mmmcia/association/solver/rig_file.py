"""A rig as JSON that holds only data. docs/solver.md lists the keys."""

from typing import Any

import msgspec
import numpy as np

from mmmcia.association.solver.boxes import Optics, Size
from mmmcia.association.solver.ground import learned_homographies
from mmmcia.association.solver.setup import Setup
from mmmcia.association.solver.warp import TERMS, Warp
from mmmcia.association.solver.world import World
from mmmcia.structures import Camera
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, read_json, write_json

_VERSION = 2
_Three = tuple[float, float, float]
_Four = tuple[float, float, float, float]
_Square = tuple[_Three, _Three, _Three]


class _Header(msgspec.Struct):
    version: int


class _Camera1(msgspec.Struct):
    size: Size
    matrix: tuple[_Four, _Four, _Four]


class _Prior(_Header):
    mean: _Four
    precision: tuple[_Four, _Four, _Four, _Four]


class _File1(_Prior):
    cameras: dict[str, _Camera1]
    noise: _Three


class _Calibration(msgspec.Struct):
    intrinsic: _Square
    rotation: _Square
    translation: _Three
    distortion: list[float] | None
    fisheye: bool
    ground_only: bool
    moved: bool


class _Camera(_Camera1):
    border: tuple[float | None, float | None]
    noise: _Three
    homography: _Square
    certainty: float
    warp: list[float] | None
    calibration: _Calibration | None


class _World(msgspec.Struct):
    frame: tuple[_Four, _Four, _Four] | None
    centre_height: float
    size: float


class _File(_Prior):
    cameras: dict[str, _Camera]
    upright: bool
    object_size: float
    world: _World | None


def write(
    path: PathLike,
    optics: tuple[Optics, ...],
    setup: Setup,
    upright: bool,
    to_map: np.ndarray,
    object_size: float,
    certainty: np.ndarray,
    world: World | None,
    moved: frozenset[str],
) -> None:
    """The arguments are a `Rig`'s fields."""
    cameras = {}
    for view, camera in enumerate(optics):
        own = camera.calibration
        cameras[camera.name] = {
            "size": camera.size,
            "matrix": setup.cameras[view],
            "border": [edge if np.isfinite(edge) else None for edge in camera.border],
            "noise": setup.noise[view],
            "homography": to_map[view],
            "certainty": certainty[view],
            "warp": setup.warp and np.append(setup.warp.circles[view], setup.warp.coefficients[view]),
            "calibration": own
            and {k: v for k, v in vars(own).items() if k != "size"} | {"moved": camera.name in moved},
        }
    content = {"version": _VERSION, "cameras": cameras, "mean": setup.mean, "precision": setup.precision}
    content |= {"upright": upright, "object_size": object_size, "world": world and vars(world)}
    write_json(path, msgspec.to_builtins(content, enc_hook=lambda array: array.tolist()))


def read(path: PathLike) -> dict[str, Any]:
    """A `Rig`'s fields."""
    if (version := read_json(path, _Header).version) not in (1, _VERSION):
        raise InputError(f"{path}: rig format {version}; this release reads 1 and {_VERSION}")
    content = read_json(path, _File1) if version == 1 else read_json(path, _File)
    if not content.cameras:
        raise InputError(f"{path}: the rig has no camera")
    return _from_first(content, path) if isinstance(content, _File1) else _from_second(content, path)


def _from_first(content: _File1, path: PathLike) -> dict[str, Any]:
    setup = _setup(content, [content.noise] * len(content.cameras), path)
    optics = tuple(Optics.stated(name, camera.size) for name, camera in content.cameras.items())
    # The format does not say how far below its centre a box ends. Take a person's, which matters most.
    to_map = learned_homographies(setup, [camera.size for camera in optics], upright=True)
    return dict(
        optics=optics,
        setup=setup,
        upright=False,
        to_map=to_map,
        object_size=1.0,
        certainty=np.ones(len(optics)),
    )


def _from_second(content: _File, path: PathLike) -> dict[str, Any]:
    cameras, warp, world = list(content.cameras.values()), None, None
    if any(camera.warp for camera in cameras):
        if any(len(camera.warp or ()) != 3 + TERMS or (camera.warp or [])[2] <= 0 for camera in cameras):
            raise InputError(f"{path}: each camera's warp needs {3 + TERMS} numbers, with a positive third")
        warp = Warp(*np.split(_finite([camera.warp for camera in cameras], path), [3], axis=1))
    if content.world:
        frame = content.world.frame and _finite(content.world.frame, path)
        world = World(frame, *_finite([content.world.centre_height, content.world.size], path))
    return dict(
        optics=tuple(_optics(name, camera, path) for name, camera in content.cameras.items()),
        setup=_setup(content, [camera.noise for camera in cameras], path, warp),
        upright=content.upright,
        to_map=_finite([camera.homography for camera in cameras], path),
        object_size=float(_finite(content.object_size, path)),
        certainty=_finite([camera.certainty for camera in cameras], path).clip(0, 1),
        world=world,
        moved=frozenset(name for name, c in content.cameras.items() if c.calibration and c.calibration.moved),
    )


def _optics(name: str, camera: _Camera, path: PathLike) -> Optics:
    right, bottom = (np.inf if edge is None else edge for edge in camera.border)
    if (own := camera.calibration) is None:
        return Optics(name, camera.size, (right, bottom))
    intrinsic, rotation, translation = map(np.array, (own.intrinsic, own.rotation, own.translation))
    lens = None if own.distortion is None else np.array(own.distortion)
    try:
        calibration = Camera(intrinsic, rotation, translation, lens, own.fisheye, ground_only=own.ground_only)
    except InputError as error:
        raise InputError(f"{path}, camera {name}: {error}") from error
    return Optics(name, camera.size, (right, bottom), calibration)


def _setup(content: _File1 | _File, noise: list[_Three], path: PathLike, warp: Warp | None = None) -> Setup:
    matrices = [camera.matrix for camera in content.cameras.values()]
    cameras, mean, precision, scales = (
        _finite(x, path) for x in (matrices, content.mean, content.precision, noise)
    )
    units = np.sqrt(np.abs(precision.diagonal())) + 1e-300
    if (
        scales.min() < 1e-6
        or np.linalg.eigvalsh((precision + precision.T) / units / units[:, None])[0] <= 1e-14
    ):
        raise InputError(f"{path}: noise must be positive, and precision positive definite")
    return Setup(cameras, mean, precision, scales, warp=warp)


def _finite(values: Any, path: PathLike) -> np.ndarray:
    if not (np.abs(array := np.array(values, float)) < 1e30).all():
        raise InputError(f"{path}: the rig holds NaN, infinite or enormous values")
    return array
