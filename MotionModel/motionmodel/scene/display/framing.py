"""Which views a study gets, and where they look."""

import numpy as np

from motionmodel.imaging import Grid
from motionmodel.scene.display import layouts, views
from motionmodel.scene.study import Study

_LEAST_ZOOM_MM = 115.0
_AROUND_MM = 50.0
_CAMERA_REACH_MM = 270.0
_CAMERA_SIDE = np.array([0.75, -2.0, 0.25])


def layout_for(study: Study, wanted: str) -> str:
    """``wanted`` is ``overview``, ``compare`` or ``planes``, and the study may lack what it needs."""
    if study.cine is None:
        return "planes" if wanted == "planes" else "overview"
    if not study.model.is_3d:
        return "compare"
    return f"overview {views.view_along(study.cine.grids[0])}" if wanted == "overview" else wanted


def usual_place(study: Study) -> np.ndarray | None:
    return None if study.target is None else np.median(study.paths.positions[:, study.target], axis=0)


def around_target(study: Study) -> Grid | None:
    """A grid whose corners hold the target wherever it goes, with enough around it to know the place."""
    if (target := study.target) is None:
        return None
    trusted = study.paths.target_ok[:, target]
    path = study.paths.positions[trusted | ~trusted.any(), target]
    region = target - len(study.carried.landmarks)
    size = study.carried.rois[region].mask.grid.extent.max() if region >= 0 else 0.0
    side = max(_LEAST_ZOOM_MM, size + np.ptp(path, axis=0).max() + _AROUND_MM)
    return Grid.centred((2, 2, 2), side, (path.min(axis=0) + path.max(axis=0)) / 2)


def aim_crossing_views(aim: views.SliceAim, study: Study, zoom: Grid | None) -> None:
    """Those of ``PLANES`` pass through the target. One that is parallel to the cine lies in its plane."""
    imaged = study.model.reference.grid.transformed(study.setups[-1])
    planes = study.cine.grids if study.cine else ()
    parallel = {views.view_along(plane): plane for plane in reversed(planes)}
    through = usual_place(study)
    for name in set(views.visible_slices()) & set(layouts.PLANES):
        if name in parallel and (through is None or parallel[name].contains(through, 10.0)):
            aim.along(name, parallel[name], zoom or imaged)
        else:
            aim.across(name, zoom or imaged, (planes[0] if planes else imaged).centre if through is None else through)
    if (view := views.three_d_node()) is not None:
        view.SetOrientationMarkerType(view.OrientationMarkerTypeCube)
        view.SetOrientationMarkerSize(view.OrientationMarkerSizeSmall)
        centre = imaged.centre if zoom is None else (2 * zoom.centre + imaged.centre) / 3
        reach = imaged.extent.max() if zoom is None else min(imaged.extent.max(), _CAMERA_REACH_MM)
        on_the_left = through is None or through[0] > imaged.centre[0]
        views.look_at(view, Grid.centred((2, 2, 2), reach / 2, centre), _CAMERA_SIDE * (1 if on_the_left else -1, 1, 1))
        views.camera_of(view).SetSaveWithScene(False)
