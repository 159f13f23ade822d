"""Geometry from the views' calibration, in any world frame and unit."""

from dataclasses import replace

import numpy as np

from mmmcia.association.solver.boxes import Boxes
from mmmcia.association.solver.geometry import Geometry, adjustment
from mmmcia.association.solver.grouping import Grouping
from mmmcia.association.solver.layout import Layout, information

_PARALLEL = 1e-6  # rays whose normal matrix is this ill-conditioned do not meet


class CalibratedGeometry(Geometry):
    """The cameras that the scene carries. A view without one is matched by appearance."""

    undistorts = True

    def start(self, grouping: Grouping) -> Layout:
        boxes = grouping.boxes
        layout = Layout.blank(len(boxes.views))
        to_world = _to_world(boxes)
        reach = []
        for camera, view, span in zip(layout.cameras, boxes.views, boxes.spans, strict=True):
            if view.calibration is not None and len(view):
                intrinsic = view.calibration.intrinsic
                focal = np.sqrt(abs(np.linalg.det(intrinsic) / intrinsic[2, 2] ** 3))
                camera[:] = (
                    view.calibration.projection @ to_world / (focal * intrinsic[2, 2] * to_world[0, 0])
                )
                reach.append(focal / np.median(boxes.points[span, 2]))
        # Centred on zero, the prior lets states take either sign, as cameras that look along −z need.
        return replace(layout, precision=np.eye(4) / np.median(reach or [1]) ** 2)

    def refine(self, grouping: Grouping, layout: Layout) -> Layout:
        return adjustment(grouping, layout).run(2, free_cameras=False)

    def positions(self, grouping: Grouping, layout: Layout) -> np.ndarray:
        """Triangulated from the boxes' centres alone; NaN without two rays that meet."""
        objects = grouping.objects()
        positions = np.full((objects.max(initial=-1) + 1, 3), np.nan)
        fit = adjustment(grouping, layout)
        fit.reweigh()
        normal = np.add.reduceat(information(fit.rows, fit.precisions * (1, 1, 0)), fit.starts)
        strengths = np.linalg.eigvalsh(normal[:, :3, :3])
        met = strengths[:, 0] > _PARALLEL * strengths[:, 2]
        points = np.linalg.solve(normal[met, :3, :3], -normal[met, :3, 3:4])[:, :, 0]
        to_world = _to_world(grouping.boxes)
        positions[objects[fit.used[fit.starts[met]]]] = points @ to_world[:3, :3].T + to_world[:3, 3]
        return positions


def _to_world(boxes: Boxes) -> np.ndarray:
    """(4, 4) from the frame in which the cameras have their centroid at zero and a spread of one."""
    centres = np.array([view.calibration.centre for view in boxes.views if view.calibration and len(view)])
    matrix = np.eye(4)
    if len(centres):
        matrix[:3, :3] *= np.sqrt(centres.var(axis=0).sum()) or 1
        matrix[:3, 3] = centres.mean(axis=0)
    return matrix
