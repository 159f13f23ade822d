"""The tracker's settings."""

from dataclasses import dataclass, fields, replace

from mmmcia.utils.errors import InputError


@dataclass(frozen=True)
class TrackerConfig:
    """Times are in seconds, and lengths in object sizes: √(width·height), about a metre for a person.

    How noisy the boxes are and how sharply objects turn is measured from the recording, not set here.
    """

    #: A weaker detection can continue a track, and starts none. None picks 0.5 to 0.9 to suit the detector.
    start_score: float | None = None
    min_duration: float = 0.6  #: of a track's strong detections, summed over the cameras
    max_gap: float = 3.0  #: unseen by every camera for longer, an object is known again only by appearance
    max_fill: float = 2.0  #: one camera's longest gap that gets added boxes; 0 adds none
    max_offset: float = 10.0  #: between two recordings' starts; 0 trusts their clocks
    memory: float = 300.0  #: how long an object that left can be known again
    velocity_time: float = 3.0  #: over which an object forgets its velocity
    error_time: float = 0.6  #: over which a box's error persists: frames within it are not new evidence

    def __post_init__(self) -> None:
        for field in fields(self):
            value, positive = getattr(self, field.name), field.name.endswith("_time")
            if value is not None and not (0 <= value < float("inf") and (value or not positive)):
                raise InputError(
                    f"{field.name} must be a number {'above' if positive else 'from'} 0, not {value}"
                )

    def paced(self, pace: float) -> "TrackerConfig":
        """For a clock that runs ``pace`` times too fast. The other times should shrink as objects quicken."""
        return replace(self, max_offset=self.max_offset * pace, memory=self.memory * pace)
