"""Displacement fields as transform nodes."""

from typing import Any

import numpy as np
import slicer
import slicer.util

from motionmodel.imaging import BackwardField, Field, Grid
from motionmodel.scene.nodes.coordinates import editing, flip, image_from

_INVERSE_TOLERANCE_MM = 100.0


class FieldTransform:
    """Keeps a field in a plain ``vtkMRMLTransformNode``, and updates it in place.

    A backward field is the node's "from parent", which resamples images. A forward field is its "to parent", which
    glyphs show. So neither use makes Slicer invert a grid.
    """

    def __init__(self, node: Any) -> None:
        self.node = node
        self._grid: Grid | None = None

    def set(self, field: Field) -> None:
        backward = isinstance(field, BackwardField)
        if self._grid is not None and self._grid.matches(field.grid):
            transform = self.node.GetTransformFromParent() if backward else self.node.GetTransformToParent()
            with editing(transform.GetDisplacementGrid()) as stored:
                flip(field.vectors, stored)
            transform.Modified()
            return
        attach = self.node.SetAndObserveTransformFromParent if backward else self.node.SetAndObserveTransformToParent
        attach(_grid_transform(field))
        self._grid = field.grid


def _grid_transform(field: Field) -> Any:
    image, directions = image_from(flip(field.vectors).astype(np.float32)), np.eye(4)
    image.SetOrigin(flip(field.grid.origin))
    image.SetSpacing(field.grid.spacing)
    directions[:3, :3] = flip(field.grid.direction.T).T
    transform = slicer.vtkOrientedGridTransform()
    transform.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(directions))
    transform.SetDisplacementGridData(image)
    transform.SetInterpolationModeToLinear()
    # Slicer still inverts the grid to find a volume's bounds. A first guess does for that, and cannot fail where organs
    # slide.
    transform.SetInverseTolerance(_INVERSE_TOLERANCE_MM)
    return transform
