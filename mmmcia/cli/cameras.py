"""Cameras' health as a table."""

from collections.abc import Sequence

from mmmcia.association.solver import CameraHealth
from mmmcia.cli.output import print_table


def print_health(health: Sequence[CameraHealth]) -> None:
    """Agreement is measured against another scene, so it is blank where no two shared their cameras."""
    if len(health) > 1:
        rows = (
            (
                c.camera,
                f"{c.boxes:,}",
                f"{c.matched:.0%}",
                c.agreement,
                "wrong" if c.problem else c.note or "agrees" * c.agrees,
            )
            for c in health
        )
        print_table("Cameras", ("", "boxes", "matched", "agreement", ""), rows)
