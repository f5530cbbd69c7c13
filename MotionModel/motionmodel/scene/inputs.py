"""What the user has chosen to track, taken out of the scene so that a job can run without it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Landmarks, Roi, Series, Volume
from motionmodel.imaging.grid import PLANE_AXES
from motionmodel.motion import PatientModel, TrackedMotion
from motionmodel.motion.arrays import pack_model, unpack_model
from motionmodel.motion.model import Evidence
from motionmodel.scene.annotations import marks
from motionmodel.scene.annotations.drawn_on import default_image
from motionmodel.scene.annotations.structures import Structure, structures, target_of
from motionmodel.scene.display import layouts, views
from motionmodel.scene.nodes import storage
from motionmodel.scene.nodes.coordinates import ras_matrix, to_world
from motionmodel.scene.nodes.image_refs import ImageRef, key_of, places_of
from motionmodel.scene.nodes.images import add_series, add_volume, frame_count, read_series
from motionmodel.scene.nodes.lifetime import add_node
from motionmodel.scene.settings import TrackSettings
from motionmodel.scene.tracked_cine import TrackedInputs, other_inputs
from motionmodel.translation import tr as _

if TYPE_CHECKING:
    from motionmodel.io.tables import SurrogateTrace

_MODEL_ROLE = "MotionModel.Model"
_CUT_ROLE = "MotionModel.Cut"
_CUT_THICKNESS_MM = 5.0


def add_model(model: PatientModel, name: str) -> Any:
    """Put a saved model in the scene, and return the volume node of its reference, which stands for it."""
    node = add_volume(model.reference, name)
    node.SetNodeReferenceID(_MODEL_ROLE, storage.store("Motion model", *pack_model(model)).GetID())
    return node


def model_behind(node: Any) -> PatientModel | None:
    stored = None if node is None else node.GetNodeReference(_MODEL_ROLE)
    return None if stored is None else unpack_model(*storage.restore(stored), node.GetName())


def add_slices_of(image: Any) -> Any:
    """Make a cine of the slice that the sagittal view shows, in each phase of a 4D image. Returns its volume node."""
    cine = add_series(slices_of(read_series(image), views.point_on(layouts.SAGITTAL)), f"Slice of {image.GetName()}")
    image.SetNodeReferenceID(_CUT_ROLE, cine.GetID())
    return cine


def is_cut_from(cine: Any, image: Any) -> bool:
    return image is not None and image.GetNodeReference(_CUT_ROLE) is cine


def slices_of(phases: Series, point: np.ndarray) -> Series:
    """The sagittal slice through an LPS point in each phase, or through the middle if the point is outside."""
    grid = phases.images[0].grid
    axes = np.array(PLANE_AXES["sagittal"], float).T
    corners = grid.corners.copy()
    corners[:, 0] = point[0] if corners[:, 0].min() < point[0] < corners[:, 0].max() else grid.centre[0]
    plane = Grid.around(corners, (grid.spacing.min(), grid.spacing.min(), _CUT_THICKNESS_MM), axes)
    return Series([phase.resampled(plane) for phase in phases.images], phases.times_s, phases.phases_percent)


def takes_second_volume(image: Any) -> bool:
    return image is not None and frame_count(image) == 1 and image.GetNodeReference(_MODEL_ROLE) is None


def volume_nodes(settings: TrackSettings) -> list[Any]:
    """The chosen 3D images."""
    nodes = [settings.image, settings.second_image if takes_second_volume(settings.image) else None]
    return [node for node in nodes if node is not None]


def phases_of(settings: TrackSettings, model: PatientModel | None = None) -> dict[ImageRef, int]:
    """Which of a model's phases each chosen volume is. One alone is the reference, even of a saved model."""
    places = [place for node in volume_nodes(settings) for place in places_of(node)]
    if model is not None and len(places) == 1:
        return {places[0]: model.reference_phase}
    return {place: phase for phase, place in enumerate(places)}


def image_drawn_on(settings: TrackSettings, mask: Volume, referred: Volume | None) -> ImageRef | None:
    """Which of the chosen images a mask from a file was drawn on. ``referred`` is the one that the file refers to."""
    from motionmodel.workflows.drawn_on import origin_by_grid

    volumes = [read_series(node) for node in volume_nodes(settings)]
    for place, image in zip(phases_of(settings), (image for each in volumes for image in each.images), strict=False):
        if referred is not None and image.equals(referred):
            return place
    planes = () if settings.cine is None else read_series(settings.cine).grids
    origin = origin_by_grid(mask, planes, [each.source for each in volumes])
    return None if origin is None else ImageRef(key_of(settings.cine), origin.index)


def evidence_of(settings: TrackSettings) -> Evidence:
    """What a model of the chosen 3D images would be made from."""
    if (model := model_behind(settings.image)) is not None:
        return model.evidence
    kinds: tuple[Evidence, ...] = ("cine", "volume", "pair", "4d")
    return kinds[min(sum(map(frame_count, volume_nodes(settings))), 3)]


@dataclass(frozen=True)
class DrawnTogether:
    """Structures of one ``frame`` of the cine or one ``phase``. With neither, of the reference."""

    landmarks: Landmarks
    rois: list[Roi]
    frame: int | None = None
    phase: int | None = None


def drawn_structures(settings: TrackSettings, phases: dict[ImageRef, int]) -> list[DrawnTogether]:
    """Those that can be followed, by the image that they were drawn on. The target's image comes first."""
    target, groups = target_of(settings), dict[ImageRef | None, list[Structure]]()
    for each in sorted(structures(settings), key=lambda each: each != target):
        groups.setdefault(each.drawn.place, []).extend([each] * each.moves)
    found, cine = [], settings.cine and key_of(settings.cine)
    for place, members in groups.items():
        frame, phase = place.frame if place and place.key == cine else None, phases.get(place) if place else None
        points = {each.name: each.drawn.position for each in members if isinstance(each.drawn, marks.Mark)}
        segments = {each.name: each.drawn for each in members if isinstance(each.drawn, marks.Segment)}
        regions = {name: marks.read_roi(settings.segmentation, segment) for name, segment in segments.items()}
        rois = [Roi(name, roi.mask) for name, roi in regions.items() if roi is not None]
        is_known = default_image(settings) is not None if place is None else (frame, phase) != (None, None)
        if is_known and (points or rois):
            landmarks = Landmarks(tuple(points), np.reshape(list(points.values()), (-1, 3)))
            found.append(DrawnTogether(landmarks, rois, frame, phase))
    return found


@dataclass(frozen=True, eq=False)
class Snapshot:
    """``volumes`` are to be fitted, unless there is a saved ``model``. ``setup`` is today's volume or a 4×4 matrix.

    ``cine`` is empty where a trace stands in for it.
    """

    inputs: TrackedInputs
    cine: Series
    volumes: list[Series]
    model: PatientModel | None
    setup: Series | np.ndarray | None


def take_snapshot(settings: TrackSettings, cut: Series | None = None) -> Snapshot:
    """Its images share the scene's memory, and stay valid when their nodes are deleted.

    ``cut`` is a cine made of the 3D image, which takes the place of the chosen cine and its set-up.
    """
    by_trace = cut is None and settings.cine is None and None not in (settings.trace, settings.image)
    cine, nodes = Series([]) if by_trace else cut or _cine(settings), volume_nodes(settings)
    model = model_behind(settings.image)
    if model is not None and settings.image.GetParentTransformNode() is not None:
        raise InputError(
            f"{settings.image.GetName()} is a saved model. Take it out of its transform, and choose a set-up."
        )
    volumes = [read_series(node) for node in nodes] if model is None else []
    for series in volumes:
        if series.images[0].grid.is_slice:
            raise InputError(
                f"{series.source.name} is 2D. Choose it as the cine, and a volume or None as the 3D image."
            )
    if len(nodes) == 2 and nodes[0] is nodes[1]:
        raise InputError(f"{nodes[0].GetName()} is chosen twice. Choose another breath, or None, as the second volume.")
    setup = _setup(settings) if nodes and not cut and not by_trace else None
    inputs = TrackedInputs(settings.cine or settings.trace, phases_of(settings, model), given=other_inputs(settings))
    return Snapshot(inputs, cine, volumes, model, setup)


def lacks_timing(cine: Any) -> bool:
    try:
        return cine is not None and len(series := read_series(cine)) > 1 and series.times_s is None
    except InputError:
        return False


def trace_of(result: TrackedMotion) -> SurrogateTrace:
    """That which drove a result."""
    from motionmodel.io.tables import SurrogateTrace

    trace = result.provenance.trace
    assert trace is not None
    return SurrogateTrace(trace.times_s, trace.levels[:, None], ("amplitude",))


def _cine(settings: TrackSettings) -> Series:
    if settings.cine is None:
        raise InputError(_("There is no cine to track. Open one under Patient."))
    cine = read_series(settings.cine)
    if not cine.images[0].grid.is_slice:
        raise InputError(f"{cine.source.name} is 3D. Choose it as the 3D image, and a 2D cine as the cine.")
    if cine.times_s is None and len(cine) > 1:
        if not settings.interval_s:
            raise InputError(f"{cine.source.name} does not say when its frames were taken. Give the frame interval.")
        return replace(cine, times_s=settings.interval_s * np.arange(len(cine)), phases_percent=None)
    return cine


def add_setup(matrix: np.ndarray, name: str) -> Any:
    """A transform node for the 4×4 LPS set-up, which goes from the model to the room."""
    node = add_node("LinearTransform", name)
    node.SetMatrixTransformFromParent(ras_matrix(matrix))
    return node


def _setup(settings: TrackSettings) -> Series | np.ndarray | None:
    """A transform is the one that would put today's images on the 3D image, as a registration in Slicer gives."""
    node = settings.setup
    if node is None or not node.IsA("vtkMRMLTransformNode"):
        return node and read_series(node)
    if node in (settings.cine.GetParentTransformNode(), settings.image.GetParentTransformNode()):
        raise InputError(f"{node.GetName()} already moves one of the images. Choose None as the set-up.")
    return np.linalg.inv(to_world(node, "The set-up"))
