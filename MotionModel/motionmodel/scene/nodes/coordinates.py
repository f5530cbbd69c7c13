"""Between the project's LPS and the scene's RAS."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import slicer
import slicer.util
import vtk
from numpy.typing import ArrayLike
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from motionmodel.errors import InputError
from motionmodel.imaging import Grid

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
_FLIP_3D = _FLIP[:3, :3].astype(np.float32)


def flip(points: ArrayLike, out: np.ndarray | None = None) -> np.ndarray:
    """Points or vectors (..., 3) from LPS to RAS, or back. ``out`` is a contiguous array to put them in."""
    points = np.asarray(points)
    # numpy is slow to broadcast over a last axis of three.
    flipped = np.matmul(points.reshape(-1, 3), _FLIP_3D, out=None if out is None else out.reshape(-1, 3))
    return flipped.reshape(points.shape)


def ijk_to_ras(grid: Grid) -> Any:
    return slicer.util.vtkMatrixFromArray(_FLIP @ grid.affine)


def ras_matrix(matrix: np.ndarray) -> Any:
    """A 4×4 LPS transform as a ``vtkMatrix4x4`` in RAS."""
    return slicer.util.vtkMatrixFromArray(_FLIP @ matrix @ _FLIP)


def grid_from(size: ArrayLike, to_ras: Any) -> Grid:
    """The grid of ``size`` voxels that a ``vtkMatrix4x4`` places in RAS."""
    i, j, k = np.asarray(size).tolist()
    return Grid((i, j, k), _FLIP @ slicer.util.arrayFromVTKMatrix(to_ras))


def to_world(transform: Any, name: str) -> np.ndarray:
    """The 4×4 LPS matrix of a transform node and its parents, or the identity for None. ``name`` is what it moves."""
    matrix = vtk.vtkMatrix4x4()
    if transform is not None:
        if not transform.IsTransformToWorldLinear():
            raise InputError(
                f"{name} depends on the deformable transform {transform.GetName()}. "
                "Harden or remove that transform in the Data module."
            )
        transform.GetMatrixTransformToWorld(matrix)
    return _FLIP @ slicer.util.arrayFromVTKMatrix(matrix) @ _FLIP


def image_from(data: np.ndarray, kind: type = vtk.vtkImageData) -> Any:
    """A VTK image with its own copy of ``data``, which is (k, j, i) or (k, j, i, components)."""
    image = kind()
    image.SetDimensions(data.shape[2::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(data.reshape(-1, *data.shape[3:]), deep=True))
    return image


def array_of(image: Any) -> np.ndarray:
    """The voxels of a VTK image, not copied: (k, j, i), with a further axis if it has several components."""
    values = vtk_to_numpy(image.GetPointData().GetScalars())
    return values.reshape(*image.GetDimensions()[::-1], *values.shape[1:])


@contextmanager
def editing(image: Any) -> Iterator[np.ndarray]:
    """``array_of(image)``, to be changed in place. Whatever shows the image is told afterwards."""
    yield array_of(image)
    image.GetPointData().GetScalars().Modified()
    image.Modified()
