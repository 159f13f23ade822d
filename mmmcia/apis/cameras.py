"""Giving scenes their calibration, and checking cameras against the boxes. No model is needed."""

from collections.abc import Iterable, Sequence

from mmmcia.association.solver import CameraHealth, Rig, solve_runs
from mmmcia.association.solver.health import calibration_evidence, merged
from mmmcia.datasets.readers.calibration import Calibration, UnorderedStereo, read_calibration
from mmmcia.datasets.readers.table import with_calibration
from mmmcia.structures import Scene
from mmmcia.utils.files import PathLike

_DECISIVE = 5.0  # log evidence for one order of a stereo pair over the other


def calibrate(scenes: Iterable[Scene], calibration: Calibration | None) -> list[Scene]:
    """The scenes with each view's camera from a file, a folder or a dictionary; as they are for None.

    Where a stereo file does not say which camera is its first, the boxes decide if they can.
    """
    scenes = list(scenes)
    if calibration is None:
        return scenes
    try:
        return with_calibration(
            scenes, read_calibration(calibration, [v.camera for s in scenes for v in s.views])
        )
    except UnorderedStereo as error:
        first, second = (with_calibration(scenes, option) for option in error.options)
        if abs(lead := calibration_evidence(first) - calibration_evidence(second)) < _DECISIVE:
            raise
        return first if lead > 0 else second


def check_cameras(
    scenes: Sequence[Scene], calibration: Calibration | None = None, rig: PathLike | Rig | None = None
) -> list[CameraHealth]:
    """How well each camera agrees with the rest, from the boxes alone.

    The cameras are the ``rig``'s, the ``calibration``'s or the scenes' own. With none, the list is empty.
    """
    scenes = calibrate(scenes, calibration)
    if rig is None and not all(scene.calibrated for scene in scenes):
        return []
    runs = solve_runs([(scene, None) for scene in scenes], geometry=None if rig is None else Rig.load(rig))
    return merged(run.health for run in runs)
