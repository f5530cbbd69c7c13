"""Which image a file of annotations was drawn on.

It is the image that the user names. Otherwise it is the volume or frame that the file refers to, or the cine's first
frame for a region that lies on the cine's own pixels. Otherwise nothing says, and ``AnnotationMapper`` decides whether
the reference may be assumed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from motionmodel.errors import InputError, give, omit
from motionmodel.imaging import Grid, Landmarks, Roi, Series, Source, Volume
from motionmodel.io.annotations import read_drawn, read_landmarks, read_rois
from motionmodel.io.image_files import image_format
from motionmodel.io.images import NO_OVERRIDES, Overrides, read_series, require_geometry
from motionmodel.matching.features import is_blank
from motionmodel.tracking.local.views import Drawing
from motionmodel.workflows.propagation import AnnotationMapper, FrameOrigin, Origin, PhaseOrigin

_Group = tuple[Path | None, Origin, Landmarks, list[Roi]]


@dataclass(frozen=True)
class Annotations:
    """Files of landmarks and regions, and the image that they were drawn on, if the user names it.

    That is ``drawn_on`` (with ``drawn_on_frame`` if it holds several images), or ``drawn_on_frame`` of the cine, or
    ``drawn_on_phase`` of the volumes that the model was fitted to. Both count from 0.
    """

    landmarks: Path | None = None
    roi: Path | None = None
    drawn_on: Path | None = None
    drawn_on_frame: int | None = None
    drawn_on_phase: int | None = None


def named_origin(given: Annotations, mapper: AnnotationMapper, geometry: Overrides = NO_OVERRIDES) -> Origin:
    """The image that the user names, if any."""
    frame, cine = given.drawn_on_frame, mapper.cine
    if given.drawn_on_phase is not None:
        if mapper.model is None:
            raise InputError("A cine alone has no phases.", give("model", "a 3D model"), omit("drawn_on_phase"))
        if given.drawn_on or frame is not None:
            cause = "The annotations cannot have been drawn both on a phase and on another image."
            raise InputError(cause, omit("drawn_on_phase"))
        return PhaseOrigin(given.drawn_on_phase)
    if given.drawn_on is None and frame is None:
        return None
    images = cine
    if given.drawn_on and not (len(cine) and given.drawn_on == Path(cine.source.name)):
        images = read_series(given.drawn_on, geometry, mapper.progress)
        require_geometry(images, need_orientation=mapper.model is not None)
    name, count = images.source.name, len(images)
    if frame is None and count > 1:
        raise InputError(f"{name} holds {count} images.", give("drawn_on_frame", "the one that was drawn on, from 0,"))
    if frame is not None and not 0 <= frame < count:
        raise InputError(f"{name} has no image {frame}.", give("drawn_on_frame", f"one from 0 to {count - 1}"))
    if images.grids[0].is_slice:
        return FrameOrigin(frame or 0, None if images is cine else images)
    return images.images[frame or 0]


def origin_in_file(path: Path, rois: Sequence[Roi], mapper: AnnotationMapper, also_in: Sequence[Path] = ()) -> Origin:
    """The image that a file of ``rois`` refers to, if it lies near the file or below any of ``also_in``."""
    from motionmodel.io.dicom.rt_series import referenced_volume

    if mapper.model is None or not mapper.model.is_3d or not rois:
        return None
    if (volume := referenced_volume(path, also_in)) is not None:
        return volume
    mask = rois[0].mask
    if mask.grid.is_slice and not len(mapper.cine):
        raise InputError(f"{path} was drawn on a 2D image.", give("drawn_on", "that image"), "track a cine with it")
    return origin_by_grid(mask, mapper.cine.grids, [mapper.model.reference.source])


def origin_by_grid(mask: Volume, planes: Sequence[Grid], volumes: Sequence[Source]) -> FrameOrigin | None:
    """For a mask whose own image is not at hand. A 3D one must share the frame of reference of the ``volumes``."""
    from motionmodel.io.dicom.rt_series import check_same_space

    for source in () if mask.grid.is_slice else volumes:
        check_same_space(mask.source, source, give("drawn_on", "its image"))
    return FrameOrigin(0) if any(map(mask.grid.matches, planes)) else None


def followed_frames(given: Annotations, contours: Mapping[int, Sequence[Roi]]) -> dict[str, int]:
    """For each region, the frame whose contour is tracked: the one that the user names, or else the earliest."""
    frames: dict[str, list[int]] = {}
    for frame, rois in contours.items():
        for roi in rois:
            frames.setdefault(roi.name, []).append(frame)
    wanted = given.drawn_on_frame
    for name, own in frames.items():
        if wanted is not None and wanted not in own and len(own) > 1:
            cause = f"{given.roi} has {name!r} on {len(own)} frames, from {own[0]} to {own[-1]}, but not on {wanted}."
            raise InputError(cause, omit("drawn_on_frame"))
    return {name: wanted if wanted is not None and wanted in own else own[0] for name, own in frames.items()}


def _by_named_frame(
    given: Annotations, cine: Series, rois: Sequence[Roi], overrides: Overrides
) -> tuple[dict[int, Landmarks], dict[int, list[Roi]]]:
    """The points, and the contours to follow, whose files name a frame of the cine."""
    is_on_cine = len(cine) and given.drawn_on_phase is None and given.drawn_on in (None, Path(cine.source.name))
    if not (is_on_cine and "dicom" in (image_format(file) for file in (given.landmarks, given.roi) if file)):
        return {}, {}
    from motionmodel.io.contours import contours_by_frame, points_by_frame

    is_flat, name = any(roi.mask.grid.is_slice for roi in rois), cine.source.name
    contours = contours_by_frame(given.roi, name, overrides) if given.roi and is_flat else {}
    followed = followed_frames(given, contours)
    contours = {frame: [roi for roi in own if followed[roi.name] == frame] for frame, own in contours.items()}
    points = points_by_frame(given.landmarks, name, overrides) if given.landmarks else {}
    return points, {frame: own for frame, own in contours.items() if own}


def _refuse_unknown_frame(path: Path, rois: Sequence[Roi], cine: Series) -> None:
    """Stop at a contour in the cine's plane that belongs to one frame, if which one cannot be told."""
    flat = {
        roi.name
        for roi in rois
        for plane in (cine.grids if len(cine) > 1 and roi.mask.grid.is_slice else ())
        if abs(plane.normal @ roi.mask.grid.normal) > 0.99 and plane.contains(roi.centroid)
    }
    drawn = (
        [each for each in read_drawn(path) if each.roi.name in flat] if flat and image_format(path) == "dicom" else []
    )
    if any(each.image for each in drawn) or len(drawn) > len(flat):
        raise InputError(
            f"{path} was drawn on particular frames, and does not name any of {cine.source.name}.",
            give("drawn_on_frame", "the frame of its first contour, from 0,"),
            "track the DICOM cine that it was drawn on",
        )


def _drawn_groups(given: Annotations, mapper: AnnotationMapper, overrides: Overrides) -> Iterator[_Group]:
    """The annotations by the image they were drawn on. Those that name a frame come first, earliest first."""
    geometry = replace(overrides, interval_s=None, series=None)
    landmarks = read_landmarks(given.landmarks) if given.landmarks else Landmarks()
    rois = read_rois(given.roi, geometry) if given.roi else []
    points, contours = _by_named_frame(given, mapper.cine, rois, overrides)
    followed = {roi.name: roi for own in contours.values() for roi in own}
    if given.drawn_on_frame is not None:
        rois = [followed.get(roi.name, roi) for roi in rois]
    elif points or contours:
        placed = {label for own in points.values() for label in own.labels}
        others = [n for n, label in enumerate(landmarks.labels) if label not in placed]
        landmarks = Landmarks(tuple(landmarks.labels[n] for n in others), landmarks.points[others])
        rois = [roi for roi in rois if roi.name not in followed]
        if len(landmarks) and not points and (mapper.model is None or 0 in contours):
            points, landmarks = {0: landmarks}, Landmarks()
        for frame in sorted({*points, *contours}):
            name = given.roi if frame in contours else given.landmarks
            yield name, FrameOrigin(frame), points.get(frame, Landmarks()), contours.get(frame, [])
    if len(landmarks) or rois:
        yield from _other_groups(given, mapper, geometry, landmarks, rois)


def _other_groups(
    given: Annotations, mapper: AnnotationMapper, geometry: Overrides, landmarks: Landmarks, rois: list[Roi]
) -> Iterator[_Group]:
    """Landmarks that name no image go with regions on the cine."""
    from motionmodel.io.dicom.rt_series import referenced_volume

    named = named_origin(given, mapper, geometry)
    own = origin_in_file(given.roi, rois, mapper) if given.roi and named is None else named
    if given.roi and named is None and not isinstance(own, Volume):
        _refuse_unknown_frame(given.roi, rois, mapper.cine)
    under = referenced_volume(given.landmarks) if given.landmarks and named is None and mapper.model else None
    if under is None and (own is named or isinstance(own, FrameOrigin)):
        yield given.landmarks or given.roi, own, landmarks, rois
        return
    if len(landmarks):
        yield given.landmarks, under, landmarks, []
    if rois:
        yield given.roi, own, Landmarks(), rois


class Marked(NamedTuple):
    """Annotations on the reference, with the ``reference`` and ``drawings`` of ``TrackingInputs``."""

    landmarks: Landmarks
    rois: list[Roi]
    reference: Volume | None
    drawings: dict[str, Drawing]


def read_annotations(
    files: Sequence[Annotations], mapper: AnnotationMapper, overrides: Overrides = NO_OVERRIDES
) -> Marked:
    """With no model, the frame that was drawn on first is the reference, since the user has seen that it is good."""
    groups = [group for given in files for group in _drawn_groups(given, mapper, overrides)]
    origins = [origin for _, origin, _, _ in groups]
    if (
        mapper.model is None
        and origins
        and None not in origins
        and isinstance(first := origins[0], FrameOrigin)
        and first.images is None
    ):
        mapper = replace(mapper, reference=mapper.cine[first.index])
    labels: list[str] = []
    drawings: dict[str, Drawing] = {}
    points, regions = [np.empty((0, 3))], []
    for name, origin, landmarks, rois in groups:
        frame = (origin.images or mapper.cine)[origin.index] if isinstance(origin, FrameOrigin) else None
        if frame is not None and is_blank(frame.data):
            raise InputError(f"{name} was drawn on a blank frame.", "draw it on another frame")
        is_reference = mapper.reference is not None and origin == origins[0]
        way = None if is_reference else mapper.propagation(name, origin)
        mapper.record(origin, way, landmarks, rois)
        if way:
            drawn = [*zip(landmarks.labels, landmarks.points, strict=True), *((roi.name, roi) for roi in rois)]
            drawings |= {label: Drawing(frame, shape, way.there) for label, shape in drawn} if frame else {}
            landmarks, rois = way.carry(landmarks, rois)
        labels += landmarks.labels
        points.append(landmarks.points)
        regions += rois
    return Marked(Landmarks(tuple(labels), np.vstack(points)), regions, mapper.reference, drawings)
