"""One colour for each structure, wherever it is drawn. They show on an image and on white."""

from __future__ import annotations

from itertools import cycle

from motionmodel.clinical.assessment import Assessment
from motionmodel.imaging.figures import BLUE, GREEN, ORANGE, PURPLE, RED, Colour

_AMBER, _PINK, _TEAL = (0.95, 0.78, 0.0), (1.0, 0.4, 0.75), (0.0, 0.75, 0.72)
_MADE = {
    "ITV 4D": _AMBER,
    "ITV cine": BLUE,
    "ITV trace": BLUE,
    "ITV course": BLUE,
    "PTV ITV 4D": ORANGE,
    "PTV ITV cine": (0.4, 0.42, 1.0),
    "PTV ITV trace": (0.4, 0.42, 1.0),
    "PTV Mid-position": PURPLE,
    "PTV Gating": (0.6, 0.82, 0.1),
    "PTV Breath-hold": (0.8, 0.6, 0.45),
    "PTV Tracking": (0.45, 0.85, 1.0),
}
_PLANNED = (_PINK, _TEAL, (0.65, 0.65, 0.7))
_ORGANS = (
    (0.7, 0.45, 0.15),
    (0.2, 0.55, 0.45),
    (0.65, 0.3, 0.6),
    (0.55, 0.55, 0.1),
    (0.35, 0.5, 0.7),
    (0.9, 0.55, 0.5),
)


def colours(found: Assessment) -> dict[str, Colour]:
    """By name: red, green and blue from 0 to 1. Those that the case brings come first."""
    chosen = _MADE | dict(zip((shape.name for shape in found.planned), _PLANNED, strict=False))
    chosen |= dict(zip((organ.name for organ in found.organs), cycle(_ORGANS), strict=False))
    chosen |= {found.occupancy.name: GREEN} if found.occupancy else {}
    chosen |= {found.motion.name: RED} if found.motion else {}
    return chosen | dict(found.case.colours)
