"""Generated recordings for the tracker's tests, and a slow, obvious IDF1."""

from collections import Counter
from itertools import islice

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmmcia.tracking.observations import Observations


def observe(yard, seconds, late=(), every=(), looks=False):
    """The yard's detections, sorted as the tracker wants them, and their identities (−1 for a false box).

    ``late`` and ``every`` give, by camera number, the seconds missing at the start and the step.
    """
    rng, late, every, rows = np.random.default_rng(1), dict(late), dict(every), []
    for moment, sights in enumerate(islice(yard.sights(), round(seconds * yard.frame_rate))):
        for camera, sight in enumerate(sights.values()):
            frame = moment - round(late.get(camera, 0) * yard.frame_rate)
            if frame >= 0 and frame % every.get(camera, 1) == 0:
                found = zip(*yard.detect(sight, rng), strict=True)
                rows += [(camera, frame / yard.frame_rate, *box, score, own) for box, score, own in found]
    rows = np.array(sorted(rows))
    identities = rows[:, 7].astype(int)
    embeddings = appearance_of(identities) if looks else None
    return observations(rows[:, 0], rows[:, 1], rows[:, 2:6], rows[:, 6], embeddings, yard.size), identities


def appearance_of(identities, noise=0.3):
    people = np.random.default_rng(2).normal(size=(identities.max() + 2, 16))
    return people[identities] + noise * np.random.default_rng(3).normal(size=(len(identities), 16))


def observations(camera, time, boxes, scores=None, embeddings=None, size=(np.nan, np.nan)):
    count = len(time)
    return Observations(
        np.asarray(camera, int),
        np.asarray(time, float),
        np.asarray(boxes, float),
        np.full(count, np.inf) if scores is None else np.asarray(scores, float),
        np.zeros(count, int),
        np.zeros((count, 0), np.float32) if embeddings is None else embeddings.astype(np.float32),
        np.tile(np.subtract(size, 1.0), (count, 1)),
        np.zeros(count),
    )


def idf1(identities, tracks):
    """In percent, for ids given to the same boxes; −1 is none."""
    counts = np.zeros((max(identities) + 1, max(tracks) + 1))
    for (identity, track), count in Counter(zip(identities, tracks, strict=True)).items():
        if identity >= 0 and track >= 0:
            counts[identity, track] = count
    right = counts[linear_sum_assignment(counts, maximize=True)].sum()
    return 200 * right / (sum(own >= 0 for own in identities) + sum(own >= 0 for own in tracks))
