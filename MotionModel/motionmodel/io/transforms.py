"""The rigid set-up transform, from model (planning) coordinates to room (today's) coordinates.

An ITK file holds the mapping from the fixed image's points to the moving image's. So a registration with the
planning image fixed, or a Slicer transform that puts today's image on the plan, is already the set-up.
"""

from pathlib import Path

import numpy as np

from motionmodel.errors import InputError
from motionmodel.io.atomic import atomic_file
from motionmodel.io.image_files import image_format
from motionmodel.io.itk_paths import itk_path
from motionmodel.io.limits import MAX_TEXT_BYTES, check_limit, existing, parsing

_SUFFIXES = (".tfm", ".txt", ".h5", ".hdf5", ".mat")
_RIGID_TOLERANCE = 0.01


def is_transform_file(path: Path | str) -> bool:
    """Whether ``path`` is for ``read_setup``, and not an image."""
    path = Path(path)
    if image_format(path) == "dicom":
        from motionmodel.io.dicom.objects import modality

        return modality(path) == "REG"
    return not path.is_dir() and path.suffix.lower() in _SUFFIXES


def read_setup(path: Path | str, model_frame: str | None = None, room_frame: str | None = None) -> np.ndarray:
    """The 4×4 LPS matrix that maps a point of the model to the room.

    A DICOM registration names its frames of reference: the ``Source.frame_of_reference`` of the model and of the
    cine choose its direction. Without them, the frame that it registers to is taken for the model's.
    """
    path = existing(path)
    if image_format(path) == "dicom":
        from motionmodel.io.dicom.objects import read_registration

        matrix = read_registration(path, model_frame, room_frame)
    else:
        matrix = _read_itk(path)
    rotation = matrix[:3, :3]
    if not (
        np.all(np.abs(matrix) < 1e6)
        and np.abs(rotation.T @ rotation - np.eye(3)).max() < _RIGID_TOLERANCE
        and np.linalg.det(rotation) > 0
    ):
        raise InputError(f"{path} scales, shears or mirrors the patient.", "give a rigid registration")
    return matrix


def _read_itk(path: Path) -> np.ndarray:
    import SimpleITK as sitk

    check_limit(path, path.stat().st_size, MAX_TEXT_BYTES, "bytes")
    with parsing(path, "as an ITK transform"), itk_path(path) as name:
        transform = sitk.ReadTransform(name)
    if transform.GetDimension() != 3 or not transform.IsLinear():
        raise InputError(f"{path} is not a linear 3D transform.", "give a rigid registration")
    points = np.array([transform.TransformPoint(point) for point in np.eye(4, 3).tolist()])
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([*(points[:3] - points[3]), points[3]])
    return matrix


def write_setup(path: Path | str, matrix: np.ndarray) -> None:
    """Write an ITK transform that ``read_setup`` gives back."""
    import SimpleITK as sitk

    if Path(path).suffix not in _SUFFIXES:
        raise InputError(f"{path} names no transform format.", "end it in .tfm, .h5 or .mat")
    with atomic_file(path) as file, itk_path(file) as name:
        sitk.WriteTransform(sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist()), name)
