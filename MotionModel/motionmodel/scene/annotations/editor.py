"""Setting Segment Editor up for contours that belong to different images. Importing this imports nothing heavy."""

from typing import Any


def prepare_editor(settings: Any) -> None:
    """``settings`` is the editor's ``vtkMRMLSegmentEditorNode``, with its segmentation and source volume chosen."""
    node = settings.GetSegmentationNode()
    # Slicer would keep the brush within the box of the present contours, or within an earlier image.
    node.SetReferenceImageGeometryParameterFromVolumeNode(settings.GetSourceVolumeNode())
    # The contours of other images are hidden, and overlap this one's. By default, painting would erase them.
    if settings.GetOverwriteMode() == settings.OverwriteAllSegments:
        settings.SetOverwriteMode(settings.OverwriteVisibleSegments)
    shown = [own for own in node.GetSegmentation().GetSegmentIDs() if node.GetDisplayNode().GetSegmentVisibility(own)]
    if settings.GetSelectedSegmentID() not in shown:
        settings.SetSelectedSegmentID(next(iter(shown), None))
