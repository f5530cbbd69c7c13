"""What each view says of itself."""

from collections.abc import Mapping

import numpy as np

from motionmodel.methods.table import DEFAULT
from motionmodel.scene.display import layouts, views
from motionmodel.scene.display.captions import PLAIN, SYNTHETIC, WARNING, Caption
from motionmodel.scene.study import Study
from motionmodel.translation import tr as _

_PLANE_NAMES = (_("Sagittal"), _("Coronal"), _("Axial"))
_LEAST_UPRIGHT = 0.97


def describe_plane(caption: Caption, name: str, is_oriented: bool) -> str:
    """Letter the sides of a slice view, and return the name of its plane."""
    caption.show_sides(*views.sides_of(name) if is_oriented else ())
    if not is_oriented:
        return _("Orientation unknown")
    normal = np.abs(views.normal_of(name))
    plane = _PLANE_NAMES[normal.argmax()]
    return plane if normal.max() > _LEAST_UPRIGHT else _("{plane}, oblique").format(plane=plane)


def _title(study: Study, name: str, comparison: str) -> tuple[str, bool]:
    """And whether the view's image was acquired."""
    if name == layouts.THREE_D:
        return _("3D model"), False
    if name == layouts.ACQUIRED or study.acquired_volume is not None:
        return _("Acquired"), True
    if name == layouts.PREDICTED and comparison != "side by side":
        return _("Acquired minus synthetic") if comparison == "difference" else _(
            "Half acquired, half synthetic"
        ), False
    if study.paths.horizon_ms:
        return _("Forecast, {ms:g} ms ahead (synthetic)").format(ms=study.paths.horizon_ms), False
    return _("Predicted (synthetic)"), False


def write_captions(captions: Mapping[str, Caption], study: Study, step: int, comparison: str, blind: bool) -> None:
    """``blind`` leaves the target's verdict out."""
    status, is_warning = "", False
    if study.target is not None and not blind:
        verdict, is_warning = study.verdict(step)
        status = f"{study.paths.labels[study.target]}: {verdict}"
    elif not study.paths.ok[step] and not blind:
        status, is_warning = _("UNTRUSTED FRAME"), True
    is_oriented = study.model.is_3d or study.model.reference.is_oriented
    for name, caption in captions.items():
        title, acquired = _title(study, name, comparison)
        where = "" if name == layouts.THREE_D else describe_plane(caption, name, is_oriented)
        when, said = study.moment(step), status
        if name == layouts.ACQUIRED and not study.is_timed:
            when, said = _("one slice"), status * (study.frame_at(step) is not None)
        method = "" if acquired or study.method == DEFAULT else study.method
        detail = " · ".join(filter(None, (where, when, method)))
        caption.show(title, detail, said, PLAIN if acquired else SYNTHETIC, WARNING if is_warning else PLAIN)
