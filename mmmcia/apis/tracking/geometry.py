"""Between the tracker's cameras and what users keep: calibration files and rigs."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmmcia.apis.cameras import calibrate
from mmmcia.apis.tracking.shots import Shot
from mmmcia.association.solver import Rig
from mmmcia.datasets.readers.calibration import read_calibration
from mmmcia.datasets.readers.table import with_calibration
from mmmcia.structures import Camera, Scene, View
from mmmcia.structures.tracks import Tracks
from mmmcia.tracking.cameras import KnownCamera
from mmmcia.tracking.ground import foot_points
from mmmcia.utils.errors import InputError

_RIG_SCENES = 200  # moments from which a rig is learned
_STEEPEST_ROWS = 0.5  # the sine of the largest roll: the tracker takes a box's bottom for its object's foot
_SIMULTANEOUS = 0.13  # seconds, in which few objects move by much


class Geometry:
    """A user's calibration or rig, or neither."""

    def __init__(self, calibration: Any = None, rig: Any = None) -> None:
        if calibration is not None and rig is not None:
            raise InputError("give a calibration or a rig, not both")
        self._calibration, self._rig = calibration, None if rig is None else Rig.load(rig)

    def check(self, cameras: Sequence[str]) -> None:
        """Refuse a file that is for other cameras, before the work starts."""
        if self._calibration is not None:
            read_calibration(self._calibration, cameras)
        elif self._rig is not None and not set(cameras) & set(self._rig.sizes):
            raise InputError(
                f"the rig knows cameras {', '.join(self._rig.sizes)}, and none of {', '.join(cameras)}"
            )

    def known(self, shots: Sequence[Shot]) -> dict[str, KnownCamera]:
        """What it says of the cameras of these shots. A calibration's ground is taken to be z = 0."""
        sizes = {shot.camera: shot.size for shot in shots}
        if self._calibration is not None and sizes:
            cameras = self._cameras(sizes)
            # A camera that lies on z = 0, as the first of a stereo pair does, shows that to be no ground.
            return {
                name: KnownCamera(own.homography, own.undistort if own.distorts else None)
                for name, own in cameras.items()
                if own.ground_only or abs(own.centre[2]) > 1e-6 * np.linalg.norm(own.centre)
            }
        if self._rig is None:
            return {}
        known = _of_rig(self._rig)
        for name, size in sizes.items():
            if name not in known or (size and tuple(self._rig.sizes[name] or size) != size):
                what = f"camera {name!r}" + (f" at size {size}" if known.pop(name, None) else "")
                warnings.warn(f"the rig does not know {what}; it is calibrated from motion", stacklevel=2)
        return {name: own for name, own in known.items() if name in sizes}

    def stands_upright(self, shots: Sequence[Shot]) -> bool:
        """Whether a calibration's z can be the vertical for these cameras: their images' rows are level."""
        cameras = self._cameras({shot.camera: shot.size for shot in shots}).values()
        return all(own.ground_only or abs(own.rotation[0, 2]) <= _STEEPEST_ROWS for own in cameras)

    def on_the_true_ground(self, tracks: Tracks) -> dict[str, KnownCamera]:
        """A calibration's cameras on the plane where the tracked objects stand, if there is one."""
        cameras = self._cameras({name: tracks.sizes.get(name) for name in tracks.maps})
        scenes = with_calibration(_scenes(tracks, list(cameras)), cameras)
        return _of_rig(Rig.from_calibration((scene, None) for scene in scenes)) if scenes else {}

    @property
    def calibrated(self) -> bool:
        return self._calibration is not None

    def _cameras(self, sizes: Mapping[str, tuple[int, int] | None]) -> dict[str, Camera]:
        """The calibration of these cameras. Raises if it is for images of another size."""
        views = tuple(View(name, np.zeros((0, 4)), size=size) for name, size in sizes.items())
        (scene,) = calibrate([Scene("first", views)], self._calibration)
        return {view.camera: view.calibration for view in scene.views if view.calibration}


def _of_rig(rig: Rig) -> dict[str, KnownCamera]:
    lenses = {
        own.name: own.calibration.undistort
        for own in rig.optics
        if own.calibration and own.calibration.distorts
    }
    return {name: KnownCamera(own, lenses.get(name)) for name, own in rig.homographies.items()}


def rig_of(tracks: Tracks) -> Rig:
    """The cameras of the largest map as an ordinary rig, which ``associate`` can use too."""
    shared, count = Counter(tracks.maps.values()).most_common(1)[0] if tracks.maps else (0, 0)
    if count < 2:
        raise InputError("no two cameras were found to share their ground, so there is no rig to save")
    cameras = [camera for camera, own in tracks.maps.items() if own == shared]
    return Rig.from_labels(_scenes(tracks, cameras), {name: _homography(tracks, name) for name in cameras})


def _homography(tracks: Tracks, camera: str) -> np.ndarray:
    """A rig from tracks has no lenses, so for a camera with one, this is the best fit to its positions."""
    own = tracks.records[
        (tracks.records["camera"] == tracks.cameras.index(camera)) & (tracks.records["track_id"] >= 0)
    ]
    if camera in tracks.distorted and len(own) >= 4:
        import cv2

        fitted, _ = cv2.findHomography(foot_points(own["box"]), own["position"].copy(), cv2.LMEDS)
        if fitted is not None:
            return fitted
    return tracks.homographies[camera]


def _scenes(tracks: Tracks, cameras: Sequence[str]) -> list[Scene]:
    """Evenly spaced moments of the common clock, with the track ids as identities."""
    records = tracks.records[(tracks.records["track_id"] >= 0) & ~tracks.records["added"]]
    if not len(records):
        return []
    moments = np.unique(np.quantile(records["time"], np.linspace(0, 1, _RIG_SCENES), method="lower"))
    views: list[list[View]] = [[] for _ in moments]
    for camera in cameras:
        own = records[records["camera"] == tracks.cameras.index(camera)]
        for scene, moment in zip(views, moments if len(own) else (), strict=False):
            nearest = own["time"][np.abs(own["time"] - moment).argmin()]
            if abs(nearest - moment) <= _SIMULTANEOUS:
                image = own[own["time"] == nearest]
                identities = image["track_id"].astype(str)
                scene.append(View(camera, image["box"], size=tracks.sizes.get(camera), identities=identities))
    return [Scene(str(number), tuple(own)) for number, own in enumerate(views)]
