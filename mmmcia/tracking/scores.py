"""IDF1, HOTA and MOTA over all cameras at once, computed by TrackEval."""

import io
from collections.abc import Iterable
from contextlib import redirect_stdout
from typing import NamedTuple

import numpy as np

from mmmcia.association.detections import box_overlaps
from mmmcia.utils.errors import InputError, import_extra


class LabelledImage(NamedTuple):
    """One image's true and predicted boxes, (n, 4) corners each, and their (n,) ids of any type."""

    true_boxes: np.ndarray
    true_ids: np.ndarray
    boxes: np.ndarray
    ids: np.ndarray


def tracking_scores(images: Iterable[LabelledImage]) -> dict[str, float | int]:
    """Percentages and counts for images given camera by camera, each camera's in the order of time.

    The cameras form one sequence, so an id must be the same in all of them. A box is found if it overlaps
    its label by half; HOTA averages over thresholds.
    """
    with redirect_stdout(io.StringIO()):  # it prints which of its data sets lack dependencies
        metrics = import_extra("trackeval", "tracking").metrics
    images = list(images)
    data: dict = {
        "num_timesteps": len(images),
        "similarity_scores": [box_overlaps(image.true_boxes, image.boxes) for image in images],
    }
    for side, ids in (("gt", [i.true_ids for i in images]), ("tracker", [i.ids for i in images])):
        names, codes = np.unique(
            np.concatenate([part for part in ids if len(part)] or [np.zeros(0)]), return_inverse=True
        )
        data[f"{side}_ids"] = np.split(codes, np.cumsum([len(part) for part in ids])[:-1])
        data[f"num_{side}_ids"], data[f"num_{side}_dets"] = len(names), len(codes)
    if not data["num_gt_dets"]:
        raise InputError("no box has an identity, so there is nothing to score against")
    quiet = {"PRINT_CONFIG": False}
    identity, clear, hota = (
        m.eval_sequence(data)
        for m in (metrics.Identity(dict(quiet)), metrics.CLEAR(dict(quiet)), metrics.HOTA())
    )
    shares = {"IDF1": identity["IDF1"], "HOTA": hota["HOTA"], "MOTA": clear["MOTA"]}
    shares |= {"IDP": identity["IDP"], "IDR": identity["IDR"], "DetA": hota["DetA"], "AssA": hota["AssA"]}
    counts = {
        "id switches": clear["IDSW"],
        "identities": data["num_gt_ids"],
        "tracks": data["num_tracker_ids"],
    }
    return {name: 100 * float(np.mean(value)) for name, value in shares.items()} | {
        name: int(value) for name, value in counts.items()
    }
