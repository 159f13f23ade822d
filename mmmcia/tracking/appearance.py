"""Appearance as a log-likelihood ratio, by a linear discriminant that the recording's own tracks teach.

This is probabilistic LDA. What changes along a track (pose, light, the camera) is noise, and what differs
between tracks is identity. It needs no labels, and makes weak features several times more telling.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from mmmcia.utils.groups import Chains, renumber, sum_by

_COMPONENTS, _DISCRIMINANTS = 64, 12  # that PCA keeps, and then LDA
_SAMPLES = 4000  # boxes that are fitted on
_WITHIN_RIDGE = 0.1  # share of the mean variance along tracks that is added in every direction
_BETWEEN_RIDGE = 0.1  # likewise between tracks: a few objects do not show every way to differ
_BETWEEN_PRIOR = 0.03  # share of the mean's squared length that is added too; it halves every two tracks
_PERSISTENT_NOISE = 0.1  # share of a box's noise that no number of boxes averages away
_CORRELATION_TIME = 1.0  # seconds of a track that count as one independent sample
_TEMPERING = 0.5  # the factor on the log ratio, since the features are not Gaussian


@dataclass(frozen=True, eq=False)
class Appearance:
    """A map to d directions, in which a box's noise has the variance 1.

    Tracks are compared by their `sums`: (d + 1) numbers that add up over boxes. The first d are the weighted
    projections, and the last is the weight, which counts independent samples.
    """

    centres: np.ndarray  # (C, D) each camera's mean
    projection: np.ndarray  # (D, d); d is 0 when nothing could be learned
    identity_variance: np.ndarray  # (d,) between objects

    @classmethod
    def fit(
        cls, embeddings: np.ndarray, camera: np.ndarray, labels: np.ndarray, clearness: np.ndarray
    ) -> "Appearance":
        """From (N, D) embeddings, and the boxes' (N,) cameras, tracks and `clearness`.

        Unclear boxes are left out. With no embeddings or too few boxes, d is 0 and every log ratio is 0.
        """
        cameras, width = camera.max(initial=0) + 1, embeddings.shape[1]
        used = np.flatnonzero(clearness > 0.5)
        used = used[:: 1 + len(used) // _SAMPLES]
        used = used[np.bincount(labels[used])[labels[used]] >= 3]
        if not width or len(used) < 10:
            return cls(np.zeros((cameras, width)), np.zeros((width, 0)), np.zeros(0))
        values, camera, labels = embeddings[used].astype(float), camera[used], renumber(labels[used])
        count, mean = labels.max() + 1, values.mean(axis=0)
        basis = np.linalg.eigh(np.atleast_2d(np.cov(values.T)))[1][:, -_COMPONENTS:]
        values = (values - mean) @ basis

        # A camera's mean is its own bias only if it has seen many objects; shared tracks then show the rest.
        tracks = np.bincount(np.unique(labels * cameras + camera) % cameras, minlength=cameras)[:, None]
        shifts = _means(camera, values, cameras) * np.maximum(tracks - 4, 0) / (tracks + 6)
        for _ in range(3):
            identities = _means(labels, values - shifts[camera], count)
            shifts = _means(camera, values - identities[labels], cameras)
        noise = values - shifts[camera] - identities[labels]
        within = noise.T @ noise / (len(noise) - count)
        between = identities[labels].T @ identities[labels] / len(noise)
        # With very few tracks, the features' own scale stands in for how much objects differ.
        ridge = _BETWEEN_RIDGE * between.trace() + _BETWEEN_PRIOR * (mean @ mean) / 2 ** min(count / 2, 50)
        unit = np.eye(len(within)) / len(within)
        within += unit * (_WITHIN_RIDGE * within.trace() + 0.005 * (between.trace() + ridge) + 1e-12)
        identity_variance, directions = eigh(between + unit * ridge, within)
        # Few tracks cannot show which directions matter, so then a stranger may differ in any.
        kept = _DISCRIMINANTS if count >= _DISCRIMINANTS else len(identity_variance)
        return cls(
            mean + shifts @ basis.T,
            basis @ directions[:, -kept:],
            np.maximum(identity_variance[-kept:] - _PERSISTENT_NOISE, 1e-3),
        )

    def project(self, embeddings: np.ndarray, camera: np.ndarray) -> np.ndarray:
        """(n, d); zeros for a row of NaN."""
        return np.nan_to_num(
            embeddings @ self.projection.astype(np.float32) - (self.centres @ self.projection)[camera]
        )

    def log_ratio(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(…,) for "one object" against "two", from (…, d + 1) `sums` of two tracks' boxes."""
        (a, noise_a), (b, noise_b) = map(_mean_and_noise, (first, second))
        gain = self.identity_variance / (self.identity_variance + noise_a)
        given, alone = gain * noise_a + noise_b, self.identity_variance + noise_b
        return (
            _TEMPERING / 2 * (b**2 / alone - (b - gain * a) ** 2 / given + np.log(alone / given)).sum(axis=-1)
        )

    def pooled(self, raw: np.ndarray, cameras: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(…, d + 1) `sums` from each camera's (…, C, D + 1) weighted embeddings and, last, weights."""
        weights = raw[..., -1:]
        centred = (raw[..., :-1] - weights * self.centres[cameras]).sum(axis=-2)
        return np.concatenate([centred @ self.projection, weights.sum(axis=-2)], axis=-1)

    def sums(self, embeddings: np.ndarray, camera: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """(n, d + 1) terms that add up over a track, for boxes that each stand for so many ``seconds``."""
        weights = np.minimum(seconds / _CORRELATION_TIME, 1)[:, None]
        return np.hstack([self.project(embeddings, camera) * weights, weights])


def tracklet_descriptors(sums: np.ndarray, chains: Chains) -> np.ndarray:
    """(N, d) unit vectors for the appearance of each box's tracklet, from `Appearance.sums`."""
    sums = sum_by(chains.labels, sums[:, :-1], len(chains.first))
    return (sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-9)).astype(np.float32)[chains.labels]


def _mean_and_noise(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A track's (…, d) mean and its (…, 1) variance. Even one brief box is worth a good part of a sample."""
    samples = sums[..., -1:] + 1e-6
    return sums[..., :-1] / samples, _PERSISTENT_NOISE + 1 / (samples + np.minimum(3 * samples, 0.5))


def _means(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return sum_by(labels, values, count) / np.maximum(np.bincount(labels, minlength=count), 1)[:, None]
