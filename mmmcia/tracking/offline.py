"""Tracking a whole recording, with the future as well as the past."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mmmcia.tracking.appearance import Appearance, tracklet_descriptors
from mmmcia.tracking.calibration import calibrate, refined
from mmmcia.tracking.cameras import Cameras, KnownCamera
from mmmcia.tracking.clustering import cluster
from mmmcia.tracking.colocation import Placed
from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.consensus import settled_pieces
from mmmcia.tracking.densities import inverse_2d
from mmmcia.tracking.graph import Edges
from mmmcia.tracking.join_evidence import JoinEvidence
from mmmcia.tracking.observations import Observations
from mmmcia.tracking.pace import pace_of
from mmmcia.tracking.screening import ScoreScale, clearness, screen
from mmmcia.tracking.tracklets import find_tracklets
from mmmcia.utils.groups import Chains, renumber, starts_of, sum_by


@dataclass(frozen=True, eq=False)
class Tracked:
    """For N boxes."""

    tracks: np.ndarray  # (N,) from 0, in the order of first appearance; −1 for a rejected box
    confidence: np.ndarray  # (N,) NaN for a rejected box
    points: np.ndarray  # (N, 2) on the map of the box's camera, from all cameras that see the object; or NaN
    joins: Edges  # as in `Clustering`
    cameras: Cameras


def track_recording(
    everything: Observations, known: Mapping[int, KnownCamera], config: TrackerConfig
) -> Tracked:
    """Give each box its track, by the five steps of docs/tracking.md.

    Args:
        everything: sorted by camera and time, with a box in every camera. An image's may be in any order.
        known: by number, the cameras that a rig or calibration gives. The motion may overrule them.
    """
    scale = ScoreScale.measure(everything.scores, config.start_score)
    seen, kept = screen(everything, scale)
    pace = pace_of(seen)
    seen, config = replace(seen, time=seen.time * pace), config.paced(pace)
    used = np.arange(len(everything))[kept]
    clear = clearness(seen, scale)
    tracklets = find_tracklets(seen)

    def learn_appearance(labels: np.ndarray) -> tuple[Appearance, np.ndarray]:
        appearance = Appearance.fit(seen.embeddings, seen.camera, labels, clear)
        return appearance, appearance.sums(seen.embeddings, seen.camera, clear * seen.intervals[seen.camera])

    appearance, sums = learn_appearance(tracklets.chains.labels)
    cameras = calibrate(
        seen, tracklets.chains, tracklet_descriptors(sums, tracklets.chains), known, config.max_offset
    )
    # A box's bottom is the near side of its object, so even exact cameras match better once adjusted.
    adjusted = (
        refined(cameras, seen, tracklets.chains, steps=3, free_clocks=config.max_offset > 0, keep_known=False)
        if cameras.known
        else cameras
    )
    cameras = replace(adjusted, homographies=cameras.homographies)
    placed, _ = adjusted.place(seen, tracklets.chains)
    pieces = settled_pieces(
        seen, tracklets, placed, cameras.clock(seen.camera, seen.time), appearance, scale, config
    )
    found = cluster(pieces, seen, JoinEvidence(seen, tracklets, placed, *learn_appearance(pieces), config))

    labels = _one_box_an_image(seen, found.labels, found.confidence, tracklets.chains.labels)
    strong_time = np.bincount(labels, scale.strength(seen.scores) * seen.intervals[seen.camera])
    kept = strong_time[labels] >= config.min_duration - 1e-6
    tracks = np.full(len(everything), -1)
    confidence = np.full(len(everything), np.nan)
    points = np.full((len(everything), 2), np.nan)
    tracks[used[kept]] = _by_first_appearance(renumber(labels[kept]), placed.tick[kept])
    confidence[used[kept]] = found.confidence[kept]
    on_the_map = cameras.place(seen, tracklets.chains)[0] if cameras.known else placed
    points[used[kept]] = (_fused(on_the_map, labels) * cameras.units[seen.camera, None])[kept]
    first, second, probability = found.joins
    joins = Edges(used[first], used[second], probability).select(
        kept[first] & (labels[first] == labels[second])
    )
    unpaced = replace(cameras, offsets=cameras.offsets / pace, middle=cameras.middle / pace)
    return Tracked(tracks, confidence, points, joins, unpaced)


def _moments(placed: Placed, labels: np.ndarray) -> np.ndarray:
    """(N,) numbers from 0, shared by one track's boxes at one tick on one ground."""
    return renumber(labels * len(labels) + placed.moments())


def _fused(placed: Placed, labels: np.ndarray) -> np.ndarray:
    """(N, 2) the precision-weighted mean of each box's point and those that other cameras give its object."""
    moment, precisions = _moments(placed, labels), inverse_2d(placed.covariances)
    total, weighted = (
        sum_by(moment, part, moment.max() + 1) for part in (precisions, precisions @ placed.points[..., None])
    )
    return (inverse_2d(total) @ weighted)[moment, :, 0]


def _one_box_an_image(
    seen: Observations, labels: np.ndarray, confidence: np.ndarray, tracklets: np.ndarray
) -> np.ndarray:
    """Where a track has two boxes in one image, the worse ones leave it, tracklet by tracklet."""
    order = np.lexsort((-confidence, -seen.scores, labels, seen.frame))
    extra = order[~(starts_of(seen.frame[order]) | starts_of(labels[order]))]
    labels = labels.copy()
    labels[extra] = labels.max() + 1 + tracklets[extra]
    return renumber(labels)


def _by_first_appearance(labels: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(ticks[Chains(labels, ticks).first], kind="stable"))[labels]
