"""The numbers that the solver learns from validation data, and their defaults."""

import math
from dataclasses import dataclass, field
from typing import Any

import msgspec

from mmmcia.utils.errors import InputError

_VERSION = 1
_DEFAULTS = {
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
        "larger": 2.0,
        "missed": 1.0,
    },
    "appearance_confidence": {
        "bias": -2.3,
        "margin": 0.25,
        "object_margin": 0.45,
        "members": 0.15,
        "alone": -0.6,
        "support": 0.0,
        "unregistered": 0.0,
    },
    "geometry_confidence": {
        "bias": -2.5,
        "margin": 0.25,
        "object_margin": 0.5,
        "members": -0.7,
        "alone": -0.3,
        "support": 1.3,
        "unregistered": -4.5,
    },
}


@dataclass(frozen=True)
class SolverWeights:
    """Linear models by cue name, for boxes placed with geometry and for those placed by appearance alone.

    A box joins an object when the weighted cues exceed "cut". ``SolverWeights()`` suits any encoder.
    """

    # The neutral embedding distance and the slope there. None takes both from each scene.
    distance_scale: tuple[float, float] | None = None
    appearance: dict[str, float] = field(default_factory=_DEFAULTS["appearance"].copy)
    geometry: dict[str, float] = field(default_factory=_DEFAULTS["geometry"].copy)
    appearance_confidence: dict[str, float] = field(default_factory=_DEFAULTS["appearance_confidence"].copy)
    geometry_confidence: dict[str, float] = field(default_factory=_DEFAULTS["geometry_confidence"].copy)

    def __post_init__(self) -> None:
        for name, defaults in _DEFAULTS.items():
            model = getattr(self, name)
            if model.keys() != defaults.keys():
                raise InputError(
                    f"solver weights: {name} needs {', '.join(defaults)}, not {', '.join(model)}"
                )
            if not all(map(math.isfinite, model.values())):
                raise InputError(f"solver weights: {name} holds NaN or infinite values")
            object.__setattr__(self, name, {cue: float(model[cue]) for cue in defaults})
        if not all(0 <= value < math.inf for value in self.distance_scale or ()):
            raise InputError("solver weights: distance_scale must be finite and not negative")

    def to_dict(self) -> dict[str, Any]:
        """Plain Python types, for a checkpoint or JSON."""
        scale = self.distance_scale and [float(value) for value in self.distance_scale]
        return {"version": _VERSION, "distance_scale": scale} | {
            name: dict(getattr(self, name)) for name in _DEFAULTS
        }

    @classmethod
    def from_dict(cls, content: Any) -> "SolverWeights":
        """The inverse of ``to_dict``. Raises InputError for anything else."""
        if not isinstance(content, dict) or content.keys() != cls().to_dict().keys():
            raise InputError(f"solver weights: expected a dictionary of {', '.join(cls().to_dict())}")
        if content["version"] != _VERSION:
            raise InputError(f"solver weights: version {content['version']!r}; this release reads {_VERSION}")
        try:
            return msgspec.convert(content, cls)
        except msgspec.ValidationError as error:
            raise InputError(f"solver weights: {str(error).removeprefix('solver weights: ')}") from error
