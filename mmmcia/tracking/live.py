"""The tracks that are alive: a Kalman filter on the ground, and each one's last box in every camera."""

from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np

from mmmcia.tracking.box_motion import BoxMotion
from mmmcia.tracking.tracklets import LONGEST_LINK

NEVER = -1e9  # the time of a box that a track has not had
_JUMP_FROM = 60.0  # squared distance, in deviations, from which a box starts a new run in its image
_IDENTITY = np.eye(2)


@dataclass(eq=False)
class LiveTracks:
    """K tracks, oldest first, in C cameras."""

    ids: np.ndarray  # (K,) −1 until enough strong boxes have confirmed the track
    kinds: np.ndarray  # (K,) as in `Measurements`
    state: np.ndarray  # (K, 4) position and velocity
    covariance: np.ndarray  # (K, 4, 4)
    strong_time: np.ndarray  # (K,) seconds of strong boxes
    feature_sums: (
        np.ndarray
    )  # (K, C, D + 1) recent embeddings summed with their weights, and last the weights
    boxes: np.ndarray  # (K, C, 3, 4) the last box's `coordinates`, their velocities in sizes, and variances
    times: np.ndarray  # (K, C) of the last box
    contradiction: np.ndarray  # (K, C) the evidence so far that this camera's box belongs to another track
    merge_odds: np.ndarray  # (K, K) the evidence so far that two tracks are one

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def born(
        cls, kinds: np.ndarray, points: np.ndarray, speed: float, cameras: int, width: int
    ) -> "LiveTracks":
        """Tracks near ``points`` that have yet to take their first boxes. ``width`` is D."""
        count = len(points)
        state, covariance = np.zeros((count, 4)), np.zeros((count, 4, 4))
        state[:, :2], covariance[:] = points, np.diag([100.0, 100.0, speed, speed])
        return cls(
            ids=np.full(count, -1),
            kinds=kinds,
            state=state,
            covariance=covariance,
            strong_time=np.zeros(count),
            feature_sums=np.zeros((count, cameras, width + 1), np.float32),
            boxes=np.ones((count, cameras, 3, 4)),
            times=np.full((count, cameras), NEVER),
            contradiction=np.zeros((count, cameras)),
            merge_odds=np.zeros((count, count)),
        )

    def extend(self, others: "LiveTracks") -> None:
        merge_odds = np.zeros((len(self) + len(others),) * 2)
        merge_odds[: len(self), : len(self)] = self.merge_odds
        for field in fields(self)[:-1]:
            setattr(
                self, field.name, np.concatenate([getattr(self, field.name), getattr(others, field.name)])
            )
        self.merge_odds = merge_odds

    def keep(self, kept: np.ndarray) -> None:
        """Drop all but the tracks of a (K,) mask."""
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name)[kept])
        self.merge_odds = self.merge_odds[:, kept]

    def widen(self, cameras: int) -> None:
        """Make room for cameras that have shown their first box."""
        more = self.born(
            self.kinds, self.state[:, :2], 1, cameras - self.times.shape[1], self.feature_sums.shape[2] - 1
        )
        for name in ("feature_sums", "boxes", "times", "contradiction"):
            setattr(self, name, np.concatenate([getattr(self, name), getattr(more, name)], axis=1))

    def absorb(self, older: int, younger: int) -> None:
        """Give one track what another knows; the caller then drops the other."""
        newer = self.times[younger] > self.times[older]
        for values in (self.boxes, self.times):
            values[older, newer] = values[younger, newer]
        self.feature_sums[older] += self.feature_sums[younger]
        self.strong_time[older] += self.strong_time[younger]
        self.contradiction[older] = 0
        if self.ids[older] < 0:
            self.ids[older] = self.ids[younger]

    def predict(self, elapsed: float, acceleration: float, velocity_time: float) -> None:
        """Carry on at a velocity that fades, so that an object long unseen is expected near where it was."""
        transition, noise = _dynamics(round(elapsed, 4), acceleration, velocity_time)
        self.state = self.state @ transition.T
        self.covariance = transition @ self.covariance @ transition.T + noise

    def correct(self, precisions: np.ndarray, weighted: np.ndarray) -> None:
        """Take in the boxes' summed (K, 2, 2) precisions and (K, 2, 1) weighted points; zeros for none."""
        gain = self.covariance[:, :, :2] @ np.linalg.inv(_IDENTITY + precisions @ self.covariance[:, :2, :2])
        self.state += (gain @ (weighted - precisions @ self.state[:, :2, None]))[..., 0]
        covariance = self.covariance - gain @ precisions @ self.covariance[:, :2]
        self.covariance = (covariance + covariance.transpose(0, 2, 1)) / 2  # or rounding errors add up

    def follow(
        self,
        key: tuple[np.ndarray, np.ndarray],
        values: np.ndarray,
        size: np.ndarray,
        time: np.ndarray,
        motion: BoxMotion,
    ) -> None:
        """Filter the velocities in the image with (n, 4) `coordinates` for the (track, camera) of ``key``."""
        boxes, elapsed = self.boxes[key], np.minimum(time - self.times[key], 2 * LONGEST_LINK)[:, None]
        variance = boxes[:, 2] + motion.acceleration[key[1]] * elapsed
        error = (values - boxes[:, 0]) / (size[:, None] * elapsed) - boxes[:, 1]
        total_variance = variance + motion.noise[key[1]] * (2 / (elapsed * elapsed))
        gain = variance / total_variance
        boxes[:, 0] = values
        boxes[:, 1] += error * gain
        boxes[:, 2] = variance - variance * gain
        jumped = (error * error / total_variance).sum(axis=1) > _JUMP_FROM
        (broken,) = ((elapsed[:, 0] > LONGEST_LINK) | jumped).nonzero()
        if len(broken):
            boxes[broken, 1], boxes[broken, 2] = 0, motion.speed[key[1][broken]]
        self.boxes[key], self.times[key] = boxes, time


@lru_cache(maxsize=16)
def _dynamics(elapsed: float, acceleration: float, velocity_time: float) -> tuple[np.ndarray, np.ndarray]:
    """The (4, 4) transition and process noise over ``elapsed`` seconds."""
    fade = np.exp(-elapsed / velocity_time)
    step = np.array([[1, velocity_time * (1 - fade)], [0, fade]])
    noise = acceleration * np.array([[elapsed**3 / 3, elapsed**2 / 2], [elapsed**2 / 2, elapsed]])
    return np.kron(step, _IDENTITY), np.kron(noise, _IDENTITY)
