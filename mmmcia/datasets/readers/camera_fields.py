"""One camera from named fields, as OpenCV, ROS and people's own scripts spell them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mmmcia.structures import Camera
from mmmcia.utils.errors import InputError

_SPELLINGS = {
    "camera_matrix": "K M mtx matrix intrinsic intrinsics intrinsic_matrix",
    "distortion_coefficients": "D dist distortion distortions dist_coef dist_coefs dist_coeff dist_coeffs "
    "distortion_coeffs",
    "rvec": "R rmat rotation rotation_matrix rotation_vector",
    "tvec": "T translation translation_vector",
    "world_to_camera": "RT extrinsic extrinsics extrinsic_matrix",
    "camera_to_world": "c2w",
    "pose": "",
    "homography": "H homography_matrix ground_homography",
    "projection_matrix": "P projection",
    "distortion_model": "lens lens_model",
    "camera_model": "model",
    "fisheye": "fisheye_model",
    "image_size": "size resolution",
    "image_width": "width",
    "image_height": "height",
    "binning_x": "",
    "binning_y": "",
    "roi": "",
}
# What calibration tools write beside the result, which changes nothing about it.
_HARMLESS = (
    "name camera_name camera_id id serial serial_number comment description note notes date time version "
    "unit units fps header rectification_matrix calibration_time calibration_date rms error ret flags "
    "reprojection_error avg_reprojection_error per_view_reprojection_errors nframes nr_of_frames frame_count "
    "board_width board_height square_size marker_size aspect_ratio fix_aspect_ratio extrinsic_parameters "
    "image_points grid_points"
)
_PINHOLE = ("plumb_bob", "rational_polynomial", "pinhole", "radtan", "brown_conrady", "opencv")
_FISHEYE = ("equidistant", "equi", "fisheye", "opencv_fisheye", "kannala_brandt")


def field_key(name: object) -> str:
    """What stays of a name whatever its case and separators."""
    return re.sub(r"[\W_]", "", str(name).lower())


_FIELD_OF = {
    field_key(other): name for name, others in _SPELLINGS.items() for other in (name, *others.split())
}
_IGNORED = frozenset(map(field_key, _HARMLESS.split()))


def camera_from_fields(given: Any, source: object) -> Camera:
    """Build a camera from a mapping of fields; docs/calibration.md lists them. ``source`` starts an error."""
    try:
        if not isinstance(given, Mapping):
            raise InputError("needs named fields, such as camera_matrix, rvec and tvec")
        return _camera(_named(given))
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _named(given: Mapping[Any, Any]) -> dict[str, Any]:
    """The fields under our names. An unknown one is an error, since it might change what the others mean."""
    keys = set(map(field_key, given))
    # In a ROS message, R rectifies a stereo pair and is no part of the pose.
    ignored = _IGNORED | ({"r"} if {"k", "p", "distortionmodel"} <= keys and not keys & {"t"} else set())
    fields: dict[str, Any] = {}
    typed: dict[str, str] = {}
    for key, value in given.items():
        empty = value is None or (isinstance(value, list | tuple) and not value)
        if empty or field_key(key) in ignored or str(key).startswith("_"):
            continue
        if (name := _FIELD_OF.get(field_key(key))) is None:
            raise InputError(
                f"the field {str(key)[:60]!r} is unknown, and may change what the others mean. Rename it to "
                f"one of {', '.join(list(_SPELLINGS)[:10])}, image_size; or start its name with _ to have it "
                "ignored"
            )
        if name in fields:
            raise InputError(f"{typed[name]} and {key} both give {name}; keep one")
        fields[name], typed[name] = value, key
    return fields


def _camera(fields: dict[str, Any]) -> Camera:
    size, pose = _size(fields), _pose(fields)
    lens = _numbers(fields, "distortion_coefficients") if "distortion_coefficients" in fields else None
    fisheye = _is_fisheye(fields)
    if pose is None and "projection_matrix" in fields:
        projection = _numbers(fields, "projection_matrix", 12).reshape(3, 4)
        if "camera_matrix" in fields and not np.tril(projection, -1).any():
            raise InputError("has a lens and no pose, as ROS's camera_info has; add rvec and tvec, or pose")
        return replace(Camera.from_projection(projection, size), distortion=lens, fisheye=fisheye)
    if pose is None and "homography" in fields:
        if fisheye or (lens is not None and lens.any()):
            raise InputError("a homography takes the boxes' own pixels, so it goes with no lens distortion")
        return Camera.from_homography(_numbers(fields, "homography", 9).reshape(3, 3), size)
    intrinsic = _numbers(fields, "camera_matrix", 9).reshape(3, 3)
    if pose is None:
        raise InputError("needs a pose: rvec with 3 numbers, and tvec")
    return Camera(intrinsic, *pose, distortion=lens, fisheye=fisheye, size=size)


def _pose(fields: dict[str, Any]) -> tuple[np.ndarray, np.ndarray] | None:
    """The rotation and translation from the world to the camera, if the fields give them."""
    from scipy.spatial.transform import Rotation  # slow to import, and crops have no cameras

    forms: list[str] = [name for name in ("world_to_camera", "camera_to_world", "pose") if name in fields]
    forms += [name for name in ("rvec", "tvec") if name in fields][:1]  # the two are one form
    if len(forms) > 1:
        raise InputError(f"{' and '.join(forms)} both give the pose; keep one")
    if not forms:
        return None
    if forms[0] == "pose":
        parts = fields["pose"] if isinstance(fields["pose"], Mapping) else {}
        quaternion, centre = _components(parts, "orientation", "xyzw"), _components(parts, "position", "xyz")
        if abs(np.linalg.norm(quaternion) - 1) > 0.01:
            raise InputError("pose: orientation is not a unit quaternion")
        rotation = Rotation.from_quat(quaternion).as_matrix().T
        return rotation, -rotation @ centre
    if forms[0] in ("rvec", "tvec"):
        turn = _numbers(fields, "rvec", 3, 9)
        rotation = turn.reshape(3, 3) if turn.size == 9 else Rotation.from_rotvec(turn).as_matrix()
        return rotation, _numbers(fields, "tvec", 3)
    matrix = _numbers(fields, forms[0], 12, 16).reshape(-1, 4)
    if len(matrix) == 4 and not np.allclose(matrix[3], [0, 0, 0, 1]):
        raise InputError(f"the last row of {forms[0]} is not 0, 0, 0, 1; is it transposed?")
    rotation, translation = matrix[:3, :3], matrix[:3, 3]
    return (
        (rotation, translation) if forms[0] == "world_to_camera" else (rotation.T, -rotation.T @ translation)
    )


def _components(pose: Mapping[str, Any], name: str, axes: str) -> np.ndarray:
    """Named components only: a bare list would leave the quaternion's order and the pose's direction open."""
    if not isinstance(part := pose.get(name), Mapping) or set(part) != set(axes):
        raise InputError(
            f"pose needs {name} with {', '.join(axes)}; name a matrix camera_to_world or world_to_camera"
        )
    return _numbers({name: [part[axis] for axis in axes]}, name, len(axes))


def _is_fisheye(fields: dict[str, Any]) -> bool:
    models = [str(fields[name]) for name in ("distortion_model", "camera_model") if name in fields]
    for model in models:
        if field_key(model) not in map(field_key, ("", *_PINHOLE, *_FISHEYE)):
            raise InputError(f"the lens model {model[:60]!r} is none of {', '.join(_PINHOLE + _FISHEYE)}")
    if (flag := fields.get("fisheye", False)) not in (0, 1, "true", "false"):
        raise InputError("fisheye must be true or false")
    return flag in (1, "true") or any(field_key(model) in map(field_key, _FISHEYE) for model in models)


def _size(fields: dict[str, Any]) -> tuple[int, int] | None:
    region = fields.get("roi", {})
    cropped = not isinstance(region, Mapping) or any(region.get(name) for name in ("x_offset", "y_offset"))
    if cropped or any(fields.get(name, 0) not in (0, 1) for name in ("binning_x", "binning_y")):
        raise InputError(
            "roi or binning changes the pixels; give the camera_matrix of the images as they are"
        )
    if isinstance(stated := fields.get("image_size"), Mapping) and "data" not in stated:
        fields = {"image_size": [stated.get("width"), stated.get("height")]}
    elif stated is None:
        if not fields.keys() & {"image_width", "image_height"}:
            return None
        fields = {"image_size": [fields.get("image_width"), fields.get("image_height")]}
    size = _numbers(fields, "image_size", 2)
    if (size < 1).any() or (size % 1).any():
        raise InputError("image_size must be a width and a height in whole pixels")
    return int(size[0]), int(size[1])


def _numbers(fields: Mapping[str, Any], name: str, *counts: int) -> np.ndarray:
    """A field's numbers, flat, from nested lists or from a matrix with ``rows``, ``cols`` and ``data``."""
    value, stated = fields.get(name, []), 0
    if isinstance(value, Mapping):
        sides = [side for side in map(value.get, ("rows", "cols")) if isinstance(side, int)]
        value, stated = value.get("data", []), sides[0] * sides[1] if len(sides) == 2 else 0
    try:
        numbers = np.array(value, np.float64).ravel()
    except (TypeError, ValueError, OverflowError) as error:
        fault = "has rows that differ in length" if "inhomogeneous" in str(error) else "holds text"
        raise InputError(f"{name} {fault}") from error
    if stated > numbers.size:
        raise InputError(f"{name} has {numbers.size} numbers, fewer than its rows and cols state")
    if counts and numbers.size not in counts:
        raise InputError(f"needs {name} with {counts[0]} numbers")
    if not (np.abs(numbers) < 1e15).all():
        raise InputError(f"{name} holds text, NaN, infinite or huge values")
    return numbers
