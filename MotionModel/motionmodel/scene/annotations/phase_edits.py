"""The user's own contours of the target on single phases, which take the place of the carried ones."""

from collections.abc import Sequence

from motionmodel.imaging import Roi
from motionmodel.scene.annotations import marks
from motionmodel.scene.nodes.image_refs import ImageRef, describe_frame, node_at
from motionmodel.scene.settings import Reference, SceneSettings


class EditSettings(SceneSettings):
    def __init__(self) -> None:
        super().__init__("MotionDecide")

    edits = Reference()
    """A segmentation, each of whose segments is named after its target and its phase."""


def edit_of(target: str, place: ImageRef) -> marks.Segment | None:
    segments = marks.read_segments(EditSettings().edits)
    return next((each for each in segments if each.place == place and each.name.startswith(f"{target}, ")), None)


def edited_phases(target: str, places: Sequence[ImageRef]) -> dict[int, Roi]:
    """By each phase's index in ``places``. An edit that is empty counts as none."""
    edits = {phase: edit_of(target, place) for phase, place in enumerate(places)}
    rois = {phase: marks.read_roi(EditSettings().edits, edit) for phase, edit in edits.items() if edit}
    return {phase: roi for phase, roi in rois.items() if roi}


def keep_edit(contour: Roi, colour: Sequence[float], place: ImageRef) -> None:
    """Keep the target's contour on one phase, in place of any earlier edit."""
    settings = EditSettings()
    settings.edits = node = settings.edits or marks.add_segmentation("Edited phases")
    image, earlier = node_at(place), edit_of(contour.name, place)
    name = f"{contour.name}, {describe_frame(image, place.frame) or image.GetName()}"
    marks.add_segment(node, Roi(name, contour.mask), place, colour, earlier.id if earlier else "")
    node.SetDisplayVisibility(False)
