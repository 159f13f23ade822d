"""The numbers that the solver learns from validation data, and their defaults."""

import math
from dataclasses import dataclass, field
from typing import Any

import msgspec

from mmmcia.utils.errors import InputError

_VERSION = 2
DEFAULTS = {
    "appearance": {"cut": 1.0, "mean_affinity": 0.8, "best_affinity": 0.3, "unlike": 0.0, "members": 1.0},
    "geometry": {
        "cut": -1.0,
        "mean_affinity": 0.6,
        "best_affinity": 0.1,
        "unlike": 0.0,
        "members": 1.0,
        "offset": 2.5,
        "sharpness": 1.0,
        "smaller": 1.0,
        "upright_offset": 0.5,
        "upright_smaller": 1.0,
        "larger": 2.0,
        "recall": 1.0,
        "score": 1.0,
        "missed": 1.0,
    },
    "appearance_confidence": {
        "bias": -5.85,
        "margin": 0.4,
        "object_margin": 0.42,
        "members": -1.31,
        "alone": 5.28,
        "vacancy": -5.85,
        "alone_margin": -1.19,
        "crowd": -0.49,
        "whole": 2.71,
        "distinct": 2.4,
        "unregistered": 2.81,
        "support": 0.0,
    },
    "geometry_confidence": {
        "bias": 0.82,
        "margin": 0.14,
        "object_margin": 0.67,
        "members": -1.42,
        "alone": -0.46,
        "fit": -0.02,
        "score": -0.06,
        "detected": -1.32,
        "scene_missed": -0.68,
        "support": 0.28,
        "unregistered": 0.0,
    },
    "camera_confidence": {
        "bias": -18.72,
        "fit": 0.62,
        "likeness": -0.47,
        "lag": 0.74,
        "views": -1.42,
        "whole": 7.85,
        "room": 3.21,
        "exact": 0.41,
        "encoder": 6.86,
    },
}


@dataclass(frozen=True)
class SolverWeights:
    """Linear models by cue name, for boxes placed with geometry and for those placed by appearance alone.

    A box joins an object when the weighted cues exceed "cut". A cue that is not named weighs zero, so
    weights fitted before it existed still hold. ``SolverWeights()`` suits any encoder.
    """

    #: The neutral embedding distance and the slope there. None takes both from each scene.
    distance_scale: tuple[float, float] | None = None
    #: The weights of the cues for a box that is placed by appearance alone.
    appearance: dict[str, float] = field(default_factory=DEFAULTS["appearance"].copy)
    #: The same for a box that is placed with cameras.
    geometry: dict[str, float] = field(default_factory=DEFAULTS["geometry"].copy)
    #: The logistic model of the confidence for the first kind of box.
    appearance_confidence: dict[str, float] = field(default_factory=DEFAULTS["appearance_confidence"].copy)
    #: The same for the second kind.
    geometry_confidence: dict[str, float] = field(default_factory=DEFAULTS["geometry_confidence"].copy)
    #: The logistic model of the trust in a camera that was estimated from one scene.
    camera_confidence: dict[str, float] = field(default_factory=DEFAULTS["camera_confidence"].copy)

    def __post_init__(self) -> None:
        for name, defaults in DEFAULTS.items():
            model = getattr(self, name)
            if unknown := model.keys() - defaults.keys():
                raise InputError(
                    f"solver weights: {name} has no cue {', '.join(sorted(unknown))}; "
                    f"its cues are {', '.join(defaults)}"
                )
            if not all(map(math.isfinite, model.values())):
                raise InputError(f"solver weights: {name} holds NaN or infinite values")
            object.__setattr__(self, name, {cue: float(model.get(cue, 0)) for cue in defaults})
        if not all(0 <= value < math.inf for value in self.distance_scale or ()):
            raise InputError("solver weights: distance_scale must be finite and not negative")

    def to_dict(self) -> dict[str, Any]:
        """Plain Python types, for a checkpoint or JSON."""
        scale = self.distance_scale and [float(value) for value in self.distance_scale]
        return {"version": _VERSION, "distance_scale": scale} | {
            name: dict(getattr(self, name)) for name in DEFAULTS
        }

    @classmethod
    def from_dict(cls, content: Any) -> "SolverWeights":
        """The inverse of ``to_dict``. Raises InputError for anything else."""
        keys = cls().to_dict().keys()  # version 1 had no model for cameras, and gets the default one
        if not isinstance(content, dict) or content.keys() | {"camera_confidence"} != keys:
            raise InputError(f"solver weights: expected a dictionary of {', '.join(cls().to_dict())}")
        if content["version"] not in (1, _VERSION):
            raise InputError(
                f"solver weights: version {content['version']!r}; this release reads 1 and {_VERSION}"
            )
        try:
            return msgspec.convert(content, cls)
        except msgspec.ValidationError as error:
            raise InputError(f"solver weights: {str(error).removeprefix('solver weights: ')}") from error
