"""Opening files through our own readers, since Slicer's splits many cines wrongly."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer

from motionmodel.errors import InputError
from motionmodel.imaging import Series, Source
from motionmodel.imaging.grid import PLANE_AXES
from motionmodel.io.overrides import NO_OVERRIDES, Overrides
from motionmodel.methods.table import DEFAULT
from motionmodel.panels import dialogs
from motionmodel.panels.host import Host
from motionmodel.scene import inputs
from motionmodel.scene.annotations import marks
from motionmodel.scene.logic.tasks import InThread, Task, steps
from motionmodel.scene.nodes.image_refs import ImageRef, key_of
from motionmodel.scene.nodes.images import add_series, add_volume, fill_sequence, frame_count, read_volume
from motionmodel.scene.session import Session
from motionmodel.scene.tracked_cine import TrackedInputs

_LANDMARK_SUFFIXES = (".json", ".fcsv", ".csv", ".tsv")
_NOT_KNOWN = "not known"
_READING = "Reading"


def open_paths(host: Host, session: Session, paths: Sequence[Path], role: str = "") -> Task:
    """Load each path as the setting ``role``, or as whatever it turns out to be.

    Without a role, the first volume becomes the 3D image and the next the second volume.
    """
    opener = _Opener(host, session)
    for path in sorted(paths, key=lambda path: (bool(_annotation_role(path)), _is_result(path))):
        yield from opener.open(path, role or _annotation_role(path))


def _annotation_role(path: Path) -> str:
    name = path.name.lower()
    return "landmarks" if name.endswith(_LANDMARK_SUFFIXES) else "segmentation" if name.endswith(".seg.nrrd") else ""


def _is_result(path: Path) -> bool:
    from motionmodel.io.results import RESULT_FILES

    return all((path / name).is_file() for name in RESULT_FILES)


def _node_name(path: Path) -> str:
    name = path.name
    for suffix in (".gz", ".nrrd", ".nhdr", ".nii", ".mha", ".mhd", ".json", ".fcsv", ".csv", ".seq", ".seg", ".mrk"):
        name = name.removesuffix(suffix)
    return name


class _Opener:
    def __init__(self, host: Host, session: Session) -> None:
        self._host, self._session, self._settings = host, session, session.settings
        self._has_image = False

    def open(self, path: Path, role: str) -> Task:
        from motionmodel.io.image_files import image_format
        from motionmodel.io.limits import existing
        from motionmodel.io.transforms import is_transform_file

        if role == "landmarks":
            yield from self._landmarks(path)
        elif role == "segmentation":
            yield from self._contours(path)
        elif role in ("", "image") and _is_result(path):
            yield from self._result(path)
        elif role in ("", "setup") and is_transform_file(existing(path)):
            yield from self._transform(path)
        elif role in ("", "image") and existing(path).is_file() and image_format(path) is None:
            yield from self._model(path)
        else:
            yield from self._images(path, role)

    def _landmarks(self, path: Path) -> Task:
        from motionmodel.io.annotations import read_landmarks

        landmarks = yield InThread(_READING, lambda _: read_landmarks(path))
        self._session.choose(landmarks=marks.add_landmarks(landmarks, _node_name(path)))

    def _contours(self, path: Path) -> Task:
        from motionmodel.io.annotations import read_rois
        from motionmodel.io.dicom.rt_series import referenced_volume

        rois = yield InThread(_READING, lambda _: read_rois(path))
        drawn_on = yield InThread(_READING, lambda _: referenced_volume(path))
        place = inputs.image_drawn_on(self._settings, rois[0].mask, drawn_on)
        node = marks.add_segmentation(_node_name(path))
        own = [marks.add_segment(node, roi, place) for roi in rois]
        self._session.choose(segmentation=node, segment=own[0])

    def _transform(self, path: Path) -> Task:
        from motionmodel.io.transforms import read_setup

        sources = [
            Source() if n is None else read_volume(n).source for n in (self._settings.image, self._settings.cine)
        ]
        matrix = yield InThread(_READING, lambda _: read_setup(path, *(s.frame_of_reference for s in sources)))
        self._session.choose(setup=inputs.add_setup(matrix, path.stem))

    def _model(self, path: Path) -> Task:
        from motionmodel.io.models import read_model

        try:
            model = yield InThread(_READING, lambda _: read_model(path))
        except InputError as error:
            formats = "give it as DICOM, NRRD, NIfTI or MetaImage if it is an image"
            raise InputError(error.cause, *error.remedies, formats) from error
        self._use("image", inputs.add_model(model, path.stem))

    def _result(self, path: Path) -> Task:
        """What ``track`` wrote, for the chosen cine. Its model and its annotations become the inputs."""
        from motionmodel.io.results import read_result

        result = yield InThread(_READING, lambda _: read_result(path))
        cine = self._settings.cine
        if (
            cine is None
            or frame_count(cine) != len(result)
            or not any(map(read_volume(cine).grid.matches, result.planes))
        ):
            raise InputError(f"{path} is a tracked result, but not of the chosen cine. Open its own cine first.")
        model = result.model
        image = None
        if model.is_3d and result.method == DEFAULT:
            image = inputs.add_model(model, f"{path.name} model")
        elif model.is_3d:  # Another method's model is its own, and would be a poor one to track with.
            image = add_volume(model.reference, f"{path.name} reference")
        place = None if image is None else ImageRef(key_of(image))
        contours = marks.add_segmentation(f"{path.name} contours") if result.rois else None
        for roi in result.rois:
            marks.add_segment(contours, roi, place)
        landmarks = marks.add_landmarks(result.landmarks, f"{path.name} landmarks", place)
        self._session.accept(result, TrackedInputs(cine, {} if place is None else {place: model.reference_phase}))
        self._session.choose(image=image, second_image=None, landmarks=landmarks, segmentation=contours, segment="")
        self._session.show_motion()
        self._session.restored.notify()

    def _images(self, path: Path, role: str) -> Task:
        if (stack := (yield from read_headers(self._host, path, role))) is None:
            return
        series = yield InThread(_READING, stack.read)
        sequence = slicer.vtkMRMLSequenceNode()
        if len(series) > 1:
            yield from steps("Loading", fill_sequence(sequence, series))
        if not role:
            paired = self._has_image and len(series) == 1 and inputs.takes_second_volume(self._settings.image)
            role = "cine" if series.images[0].grid.is_slice else "second_image" if paired else "image"
        self._use(role, add_series(series, _node_name(path), sequence))
        self._session.on_problem(" ".join(stack.notes))

    def _use(self, role: str, node: Any) -> None:
        self._has_image |= role == "image"
        self._session.choose(**{role: node}, **({"second_image": None} if role == "image" else {}))
        self._session.show_image(node)


def read_headers(host: Host, path: Path, role: str, opener: Callable[..., Any] | None = None) -> Task:
    """The series, once the user has said whatever its files do not. None if they would rather not.

    ``opener`` stands in for ``open_series``.
    """
    from motionmodel.io.folders import SeveralSeriesError
    from motionmodel.io.images import open_series

    def read(given: Overrides) -> InThread:
        return InThread(_READING, lambda progress: (opener or open_series)(path, given, progress))

    window, given = host.main_window(), NO_OVERRIDES
    try:
        stack = yield read(given)
    except SeveralSeriesError as several:
        names = {f"{choice.name}: {choice.summary}": choice.name for choice in several.choices}
        answers = dialogs.ask_values(window, f"{path.name} holds several series.", {"Series": list(names)})
        if answers is None:
            return None
        stack = yield read(given := Overrides(series=names[answers["Series"]]))
    if question := _question(stack.outline(), role):
        if (answers := dialogs.ask_values(window, f"{path.name} {question[0]}", question[1])) is None:
            return None
        if 0 in answers.values():
            raise InputError(f"{path} was not opened. Open it again, and give a value for each thing it asks.")
        plane = answers.get("Plane", _NOT_KNOWN)
        given = replace(given, spacing_mm=answers.get("Pixel size"), interval_s=answers.get("Frame interval"))
        stack = yield read(replace(given, plane=None if plane == _NOT_KNOWN else plane))
    _check_kind(stack.outline(), role, path)
    return stack


def _question(series: Series, role: str) -> tuple[str, dict[str, Any]] | None:
    """What to tell the user, and the fields to ask for, if the files lack something."""
    missing, fields, text = series.source.missing, dict[str, Any](), "does not give all that is needed."
    if "spacing" in missing:
        fields["Pixel size"] = "mm"
    if "orientation" in missing:
        fields["Plane"] = [_NOT_KNOWN, *PLANE_AXES]
        text += " The plane matters only with a 3D image."
    if role == "cine" and series.kind == "volume":
        fields["Frame interval"] = "s"
        text = "looks like one 3D volume. If its slices are really the frames of a cine, give the time between them."
    if role == "slices" and series.kind == "multislice" and series.times_s is None:
        fields["Frame interval"] = "s"
    return (text, fields) if fields else None


def _check_kind(series: Series, role: str, path: Path) -> None:
    if role == "slices":
        return  # Sorting has its own, more exact, messages.
    flat = series.images[0].grid.is_slice
    if role == "cine" and not flat:
        raise InputError(f"{path} is a 4D image, not a cine. Open it as the 3D image.")
    if role not in ("", "cine") and series.kind == "multislice":
        raise InputError(f"{path} holds unsorted slices. Make a 4D image of them in Motion Reconstruct first.")
    if role not in ("", "cine") and flat:
        raise InputError(f"{path} is 2D, and a volume is needed here. Open it as the cine.")
