"""The answer with which a report opens."""

from __future__ import annotations

import numpy as np

from motionmodel.clinical.assessment import Assessment


def headline(found: Assessment) -> dict[str, str]:
    """A few figures under their captions. Nothing, if there is no target."""
    if (motion := found.motion) is None:
        return {}
    how = ", assumed" if motion.scale_assumed else "" if motion.measured.axes.all() else ", in the plane"
    said = {}
    if not np.isnan(motion.usual_mm):
        said[f"Usual motion{how}"] = f"{motion.usual_mm:.1f} mm"
    if motion.times_s is not None:
        said[f"At worst{how}"] = f"{motion.worst_mm:.1f} mm"
    if motion.breaths.period_s is not None:
        said["Period"] = f"{motion.breaths.period_s:.1f} s"
    for shape in [*found.volumes[:1], *found.itvs]:
        said[shape.name] = f"{shape.size:.1f} {shape.unit}"
    if holds := found.holds:
        said["Breath-holds"] = f"{len(holds)}, up to {max(hold.length_s for hold in holds.each):.0f} s"
    return said
