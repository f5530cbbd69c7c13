"""Arrays and grids to and from SimpleITK, which is imported only here and only when used, since that is slow."""

from typing import TYPE_CHECKING

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging.grid import Grid

if TYPE_CHECKING:
    import SimpleITK


def from_image(image: "SimpleITK.Image", components: int) -> tuple[np.ndarray, Grid]:
    """A copy of a 3D image's voxels, which must each have so many ``components``, and its grid."""
    import SimpleITK

    if (found := (image.GetDimension(), image.GetNumberOfComponentsPerPixel())) != (3, components):
        cause = f"The image has {found[0]} axes and {found[1]} component(s), where 3 and {components} are needed."
        raise InputError(cause + " A slice needs a third axis, to place it in the patient.")
    grid = Grid.build(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())
    return SimpleITK.GetArrayFromImage(image), grid


def to_image(array: np.ndarray, grid: Grid) -> "SimpleITK.Image":
    """``array`` is (k, j, i), or (k, j, i, components)."""
    import SimpleITK

    image = SimpleITK.GetImageFromArray(array.view(np.uint8) if array.dtype == bool else array, array.ndim == 4)
    image.SetSpacing(grid.spacing.tolist())
    image.SetOrigin(grid.origin.tolist())
    image.SetDirection(grid.direction.ravel().tolist())
    return image
