"""Real volumes, and the parts of them that breathe. Points are (..., 3) in LPS millimetres."""

import json
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.interpolate import make_interp_spline
from scipy.spatial import Delaunay

from Testing.real_data import DATA

_MASK_MM = 3.0
_WALL_MM = 22.0
_LIVER_LABEL = 1


@dataclass(frozen=True, eq=False)
class Image:
    """``data[k, j, i]`` along the S, P and L axes. ``origin`` and ``spacing`` are in the order L, P, S."""

    data: np.ndarray
    origin: np.ndarray
    spacing: np.ndarray

    @classmethod
    def box(cls, low, high, spacing):
        size = ((np.asarray(high) - low) / spacing).astype(int) + 1
        return cls(np.zeros(size[::-1], np.float32), np.asarray(low, float), np.full(3, spacing, float))

    @property
    def end(self):
        return self.origin + self.spacing * (np.array(self.data.shape[::-1]) - 1)

    def points(self):
        index = np.moveaxis(np.indices(self.data.shape)[::-1], 0, -1)
        return (self.origin + self.spacing * index).astype(np.float32)

    def at(self, points):
        index = np.moveaxis((points - self.origin) / self.spacing, -1, 0)[::-1]
        return ndimage.map_coordinates(self.data, index, np.float32, order=1, mode="nearest")

    def holding(self, data):
        return replace(self, data=np.asarray(data, np.float32))

    def blurred(self, sigma_mm):
        return self.holding(ndimage.gaussian_filter(self.data, (sigma_mm / self.spacing)[::-1], mode="nearest"))


@dataclass(frozen=True, eq=False)
class Anatomy:
    """A subject at exhale.

    Attributes:
        organ: Above 0.5 in the organ that lesions are painted in.
        cavity: 1 in what slides with the breath, and 0 in the body wall.
    """

    image: Image
    modality: str
    organ: Image
    cavity: Image


def _read(path, label=None):
    image = sitk.DICOMOrient(sitk.ReadImage(str(path), sitk.sitkFloat32), "LPS")
    data, origin, spacing = sitk.GetArrayFromImage(image), np.array(image.GetOrigin()), np.array(image.GetSpacing())
    if label is not None:
        data = np.float32(data == label)
    if spacing[2] > 5:  # Linear interpolation of thick slices would leave creases for a tracker to follow.
        finer = make_interp_spline(np.arange(len(data)), data)(np.arange(3 * len(data) - 2) / 3)
        data, spacing = np.maximum(finer, 0).astype(np.float32), spacing / (1, 1, 3)
    return Image(data, origin, spacing)


def _largest(mask):
    labels, _ = ndimage.label(mask)
    return labels == 1 + np.bincount(labels.ravel())[1:].argmax()


def _body(coarse, modality):
    tissue = coarse.blurred(3.0).data > (-500 if modality == "CT" else 0.06 * np.percentile(coarse.data, 99))
    # The volume may cut the body at its sides, and lungs are dark: fill each row from skin to skin.
    tissue = _largest(tissue)
    return np.maximum.accumulate(tissue, 1) & np.maximum.accumulate(tissue[:, ::-1], 1)[:, ::-1]


def _liver_between_landmarks(path, points):
    markup = json.loads(path.read_text(encoding="utf-8"))["markups"][0]
    marks = np.array([point["position"] for point in markup["controlPoints"] if point["label"].startswith("liver")])
    to_lps = (1, 1, 1) if markup["coordinateSystem"] == "LPS" else (-1, -1, 1)
    return Delaunay(marks * to_lps).find_simplex(points) >= 0


def anatomy(subject):
    """A volume of ``static/`` by its file's stem, or a subject of ``liver-mri/``."""
    folder, modality = DATA / "liver-mri" / subject, "CT" if subject.endswith("-ct") else "MR"
    image = _read(folder / "exhale.nrrd" if folder.is_dir() else DATA / f"static/{subject}.nii.gz")
    box = Image.box(image.origin, image.end, _MASK_MM)
    points = box.points()
    coarse = box.holding(image.at(points))
    body = _body(coarse, modality)
    if folder.is_dir():
        share = _liver_between_landmarks(folder / "exhale.mrk.json", points)
    elif subject == "thorax-ct":
        air = ndimage.binary_opening(body & (coarse.data < -500) & (points[..., 0] < -15), iterations=2)
        share = ndimage.binary_closing(_largest(air), iterations=2)
    elif subject == "abdomen-ct":  # It has no labels; this ellipsoid was placed in its liver by eye.
        share = np.linalg.norm((points - (-85, -175, 392)) / (42, 62, 32), axis=-1) < 1
    else:
        share = _read(DATA / f"static/{subject}-labels.nii.gz", _LIVER_LABEL).at(points)
    below_skin = np.array([ndimage.distance_transform_edt(section, _MASK_MM) for section in body])
    swept = ndimage.maximum_filter(share > 0.5, (11, 3, 3))
    cavity = box.holding(swept | (below_skin > _WALL_MM)).blurred(np.array([2.0, 2.0, 16.0]))
    return Anatomy(image, modality, box.holding(share).blurred(2.0), cavity)
