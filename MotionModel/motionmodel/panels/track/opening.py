"""Opening a patient through our own readers, since Slicer's splits many cines wrongly."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import slicer

from motionmodel.clinical.names import likely_targets
from motionmodel.errors import InputError
from motionmodel.imaging import Landmarks, Roi, Source
from motionmodel.io.overrides import Overrides
from motionmodel.methods.table import DEFAULT, METHODS
from motionmodel.panels.host import Host
from motionmodel.panels.track import asking
from motionmodel.panels.track.asking import READING
from motionmodel.progress import Progress
from motionmodel.scene import inputs
from motionmodel.scene.annotations import marks
from motionmodel.scene.decisions import DecisionSettings
from motionmodel.scene.display import views
from motionmodel.scene.logic.tasks import InThread, Span, Task, steps
from motionmodel.scene.nodes.image_refs import ImageRef, key_of
from motionmodel.scene.nodes.images import add_series, add_volume, fill_sequence, frame_count, read_volume
from motionmodel.scene.nodes.traces import add_trace
from motionmodel.scene.session import Session
from motionmodel.scene.settings import NO_PATIENT
from motionmodel.scene.tracked_cine import TrackedInputs
from motionmodel.translation import tr as _

_DICOM_ROLES = {"RTSTRUCT": "segmentation", "SEG": "segmentation", "RTDOSE": "dose", "RTPLAN": "plan"}
_AFTER_IMAGES = ("setup", "trace", "scan_trace", "result", "segmentation", "landmarks", "dose", "plan")
_SUFFIXES = (".gz", ".nrrd", ".nhdr", ".nii", ".mha", ".mhd", ".json", ".fcsv", ".csv", ".seq", ".seg", ".mrk", ".dcm")


@dataclass(frozen=True)
class _Input:
    """``role`` is empty for an image or a model, whose kind decides."""

    path: Path
    role: str
    series: str | None = None

    @property
    def name(self) -> str:
        name = Path(self.series).name if self.series and (self.path / self.series).is_file() else self.path.name
        for suffix in _SUFFIXES:
            name = name.removesuffix(suffix)
        return name


def open_paths(host: Host, session: Session, paths: Sequence[Path], role: str = "") -> Task:
    """Load each path as the setting ``role``, or as whatever it turns out to be or to hold.

    Without a role, the first single volume becomes the 3D image and the next the second volume.
    """
    wanted: list[_Input] = []
    yield Span(0.0, 0.0 if role else 0.25)
    for path in paths:
        if role and role != "image":
            wanted.append(_Input(path, role))
        elif (own := (yield InThread(READING, partial(_role_of, path)))) != "folder" or role:
            wanted.append(_Input(path, own if own == "result" else role or own))
        elif (found := (yield from _sort_out(host, path))) is None:
            return
        else:
            wanted += found
    wanted.sort(key=lambda each: _AFTER_IMAGES.index(each.role) if each.role in _AFTER_IMAGES else -1)
    opener, start = _Opener(host, session, asks=not role), 0.0 if role else 0.25
    for done, each in enumerate(wanted):
        share = (1 - start) / len(wanted)
        yield Span(start + done * share, start + (done + 1) * share)
        if not opener.abandoned:
            yield from opener.open(each)
    opener.finish()


def _role_of(path: Path, _progress: Progress) -> str:
    from motionmodel.io.annotations import read_landmarks
    from motionmodel.io.dicom.objects import modality
    from motionmodel.io.image_files import image_format
    from motionmodel.io.limits import existing
    from motionmodel.io.results import RESULT_FILES
    from motionmodel.io.tables import is_trace_file
    from motionmodel.io.transforms import is_transform_file

    name = existing(path).name.lower()
    if path.is_dir() or name.endswith(".zip") or name == "dicomdir":
        return "result" if all((path / file).is_file() for file in RESULT_FILES) else "folder"
    if name.endswith((".csv", ".tsv", ".txt")) and not is_transform_file(path):
        with suppress(InputError):
            read_landmarks(path)
            return "landmarks"
        return "trace"
    if is_trace_file(path) or is_transform_file(path):
        return "trace" if is_trace_file(path) else "setup"
    if image_format(path) == "dicom":
        return _DICOM_ROLES.get(modality(path), "")
    return "landmarks" if name.endswith((".json", ".fcsv")) else "segmentation" if name.endswith(".seg.nrrd") else ""


def _sort_out(host: Host, folder: Path) -> Task:
    def listed(progress: Progress) -> Any:
        from motionmodel.io.inventory import inventory

        return inventory(folder, progress)

    items = yield InThread(READING, listed)
    if (chosen := asking.choose_inputs(host, folder, items)) is None:
        return None
    unreadable = [item.summary for item in items if item.kind == "unreadable"]
    if not chosen.keys() & {"cine", "image"} and (unreadable or not chosen):
        said = _("{path} holds no cine, image, contours or trace that can be read.").format(path=folder)
        raise InputError(" ".join([said, *unreadable[:3]]))
    return [_Input(item.path, role, item.series) for role, item in chosen.items()]


class _Opener:
    """If it ``asks``, images that may be another patient's are not mixed with those that are open."""

    def __init__(self, host: Host, session: Session, asks: bool) -> None:
        self._host, self._session, self._settings, self._asks = host, session, session.settings, asks
        self._opened: dict[str, Any] = {}
        self._cine: _Input | None = None
        self._notes: list[str] = []
        self.abandoned = False

    def open(self, given: _Input) -> Task:
        from motionmodel.io.image_files import image_format
        from motionmodel.io.limits import existing
        from motionmodel.io.transforms import is_transform_file

        path, role = existing(given.path), given.role
        readers = {"landmarks": self._landmarks, "segmentation": self._contours, "result": self._result}
        readers |= {"dose": self._dose, "trace": self._trace, "scan_trace": self._trace}
        if role in readers:
            yield from readers[role](given)
        elif role == "setup" and is_transform_file(path):
            yield from self._transform(given)
        elif role in ("", "image") and path.is_file() and image_format(path) is None:
            yield from self._model(given)
        elif role != "plan":  # A dose finds its plan.
            yield from self._images(given)

    def finish(self) -> None:
        """Show the image to draw on, or that the target was drawn on."""
        session, settings = self._session, self._settings
        if self._opened.keys() & {"cine", "image"}:
            views.offer_to_user(settings.image or settings.cine)
        if "result" in self._opened:
            session.show_motion()
            session.restored.notify()
        elif self._opened.keys() - {"dose", "trace", "scan_trace"}:
            images = [self._opened.get(role) for role in ("image", "cine", "second_image")]
            has_structures = self._opened.keys() & {"landmarks", "segmentation"}
            session.show_target() if has_structures or not any(images) else session.show_image(
                next(filter(None, images))
            )
        if self._notes:
            session.on_problem(" ".join(self._notes))

    def _choose(self, role: str, node: Any, **more: Any) -> None:
        self._opened[role] = node
        self._session.choose(**{role: node}, **more)

    def _landmarks(self, given: _Input) -> Task:
        from motionmodel.io.annotations import read_landmarks

        landmarks = yield InThread(READING, lambda _progress: read_landmarks(given.path))
        self._choose("landmarks", marks.add_landmarks(landmarks, given.name))

    def _contours(self, given: _Input) -> Task:
        cine = self._cine
        read = yield InThread(READING, lambda _progress: _read_contours(given.path, cine))
        rois, points, frames, referred, names_a_frame = read
        place = inputs.image_drawn_on(self._settings, rois[0].mask, referred)
        if names_a_frame and not frames and rois[0].mask.grid.is_slice and self._settings.cine is not None:
            if (frame := asking.drawn_frame(self._host, given.path, self._settings.cine)) is None:
                return
            place = ImageRef(key_of(self._settings.cine), frame)
        node, target = marks.add_segmentation(given.name), likely_targets([roi.name for roi in rois])[0]
        for done, roi in enumerate(rois):
            own = ImageRef(key_of(self._settings.cine), frames[roi.name]) if roi.name in frames else place
            marks.add_segment(node, roi, own, marks.free_colour(node, for_target=roi.name == target))
            yield from steps(_("Loading"), [(done + 1) / len(rois)])
        self._choose("segmentation", node, segment="", target="")
        if len(points) and self._settings.landmarks is None:
            self._choose("landmarks", marks.add_landmarks(points, f"{given.name} points", place))

    def _trace(self, given: _Input) -> Task:
        from motionmodel.io.tables import read_trace

        trace = yield InThread(READING, lambda _progress: read_trace(given.path))
        self._notes += trace.notes
        self._choose(given.role, add_trace(trace, given.name))

    def _dose(self, given: _Input) -> Task:
        from motionmodel.io.dicom.rt_series import check_same_space

        if (image := self._settings.image) is None:
            said = _("{path} is a dose, which needs the 3D image that it was planned on. Open that first.")
            raise InputError(said.format(path=given.path))
        if planned := (yield from asking.read_photon_dose(self._host, given.path)):
            check_same_space(planned.dose.source, read_volume(image).source)
            DecisionSettings().keep_dose(planned, image)
            self._opened["dose"] = planned

    def _transform(self, given: _Input) -> Task:
        from motionmodel.io.transforms import read_setup

        nodes = self._settings.image, self._settings.cine
        spaces = [(Source() if node is None else read_volume(node).source).frame_of_reference for node in nodes]
        matrix = yield InThread(READING, lambda _progress: read_setup(given.path, *spaces))
        self._choose("setup", inputs.add_setup(matrix, given.path.stem))

    def _model(self, given: _Input) -> Task:
        from motionmodel.io.models import read_model

        try:
            model = yield InThread(READING, lambda _progress: read_model(given.path))
        except InputError as error:
            formats = "give it as DICOM, NRRD, NIfTI or MetaImage if it is an image"
            raise InputError(error.cause, *error.remedies, formats) from error
        if self._admit("image", model.reference.source):
            self._choose("image", inputs.add_model(model, given.path.stem), second_image=None)

    def _result(self, given: _Input) -> Task:
        """What ``track`` wrote, for the chosen cine or trace. Its model and its annotations become the inputs."""
        from motionmodel.io.results import read_result

        result = yield InThread(READING, lambda _progress: read_result(given.path))
        source, name, model, image = self._settings.cine, given.path.name, result.model, None
        if result.is_from_trace:
            source = add_trace(inputs.trace_of(result), f"{name} trace")
            self._session.choose(cine=None, trace=source)
        elif not (
            source and frame_count(source) == len(result) and any(map(read_volume(source).grid.matches, result.planes))
        ):
            said = _("{path} is a tracked result, but not of the chosen cine. Open its own cine first.")
            raise InputError(said.format(path=given.path))
        if model.is_3d and result.method == DEFAULT:
            image = inputs.add_model(model, f"{name} model")
        elif model.is_3d:  # Another method's model is its own, and would be a poor one to track with.
            image = add_volume(model.reference, f"{name} reference")
        place = None if image is None else ImageRef(key_of(image))
        contours = marks.add_segmentation(f"{name} contours") if result.rois else None
        for roi in result.rois:
            marks.add_segment(contours, roi, place)
        landmarks = marks.add_landmarks(result.landmarks, f"{name} landmarks", place)
        self._session.accept(result, TrackedInputs(source, {} if place is None else {place: model.reference_phase}))
        self._choose("image", image, second_image=None, landmarks=landmarks, segmentation=contours, segment="")
        self._session.choose(method=result.method if result.method in METHODS else DEFAULT)
        self._opened["result"] = result

    def _images(self, given: _Input) -> Task:
        role = given.role
        if (stack := (yield from asking.read_headers(self._host, given.path, role, series=given.series))) is None:
            return
        outline = stack.outline()
        if not role:
            paired = "image" in self._opened and len(outline) == 1 and inputs.takes_second_volume(self._settings.image)
            role = "cine" if outline.images[0].grid.is_slice else "second_image" if paired else "image"
        if not self._admit(role, outline.source):
            return
        series = yield InThread(READING, stack.read)
        sequence = slicer.vtkMRMLSequenceNode()
        if len(series) > 1:
            yield from steps(_("Loading"), fill_sequence(sequence, series))
        kinds = {"cine": _("cine"), "image": _("4D image") if len(series) > 1 else _("volume")}
        name = (
            given.name if not given.series or given.name != given.path.name else f"{given.name} {kinds.get(role, '')}"
        )
        self._choose(
            role, add_series(series, name.strip(), sequence), **({"second_image": None} if role == "image" else {})
        )
        self._cine = given if role == "cine" else self._cine
        self._notes += stack.notes

    def _admit(self, role: str, source: Source) -> bool:
        """Put the present patient away if this image is another's. False if the user would rather not open it."""
        present = [node for node in (self._settings.cine, self._settings.image) if node is not None]
        if not self._asks or self._opened or not present:
            return True
        patients = {read_volume(node).source.patient for node in present} - {None}
        if source.patient is not None and patients == {source.patient}:
            return True
        if source.patient is None and not patients and getattr(self._settings, role) is None:
            return True
        same = asking.is_same_patient(self._host)
        if same is False:
            self._session.choose(**NO_PATIENT)
        self.abandoned = same is None
        return not self.abandoned


def _read_contours(path: Path, cine: _Input | None) -> tuple[list[Roi], Landmarks, dict[str, int], Any, bool]:
    """The regions and points, each one's frame of ``cine``, the volume that the file names, and if it names a frame."""
    from motionmodel.io.annotations import read_drawn, read_landmarks, read_rois
    from motionmodel.io.contours import contours_by_frame
    from motionmodel.io.dicom.rt_series import referenced_volume
    from motionmodel.io.image_files import image_format

    rois, points = read_rois(path), Landmarks()
    by_frame = contours_by_frame(path, cine.path, Overrides(series=cine.series)) if cine else {}
    earliest = {roi.name: (frame, roi) for frame, own in reversed(by_frame.items()) for roi in own}
    if image_format(path) == "dicom":
        with suppress(InputError):
            points = read_landmarks(path)
    rois = [earliest[roi.name][1] if roi.name in earliest else roi for roi in rois]
    frames = {name: frame for name, (frame, _roi) in earliest.items()}
    names_a_frame = image_format(path) == "dicom" and any(each.image for each in read_drawn(path))
    return rois, points, frames, None if frames else referenced_volume(path), names_a_frame
