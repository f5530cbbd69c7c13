"""Images with their geometry."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from motionmodel.imaging.grid import Grid
from motionmodel.imaging.itk import from_image, to_image
from motionmodel.imaging.sampling import resample, sample, smooth

if TYPE_CHECKING:
    import SimpleITK


def fingerprint(identifier: str | None) -> str | None:
    """Four hex digits that tell two identifiers apart, and are too few to say which patient either names."""
    identifier = (identifier or "").strip().casefold()
    return hashlib.sha256(identifier.encode()).hexdigest()[:4] if identifier else None


@dataclass(frozen=True)
class Source:
    """What is known of where an image came from.

    ``name`` is the file or node as the user knows it. It can hold a patient's name, so it is for messages and
    is never stored. ``patient`` and ``frame_of_reference`` are ``fingerprint``s. ``missing`` holds ``spacing``
    or ``orientation`` where the file gave none, so that the grid is only a placeholder. A 4D image lacks
    ``durations`` if it was binned by amplitude, and ``slices`` if some were never acquired and are synthetic.
    """

    name: str = "the image"
    modality: str | None = None
    patient: str | None = None
    frame_of_reference: str | None = None
    missing: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Volume:
    """A scalar image, ``data[k, j, i]`` in any real dtype. A 2D image is a volume of one slice."""

    data: np.ndarray
    grid: Grid
    source: Source = Source()

    def __post_init__(self) -> None:
        if self.data.shape != self.grid.shape:
            raise ValueError(f"data of shape {self.data.shape} does not fit a grid of shape {self.grid.shape}")

    def __repr__(self) -> str:
        return f"Volume({self.data.dtype} on {self.grid})"

    @classmethod
    def from_sitk(cls, image: SimpleITK.Image) -> Volume:
        return cls(*from_image(image, 1))

    def to_sitk(self) -> SimpleITK.Image:
        return to_image(self.data, self.grid)

    @property
    def is_oriented(self) -> bool:
        """Whether its axes are the patient's. An ultrasound frame is often saved with the identity as its direction."""
        unturned = self.grid.is_slice and np.allclose(self.grid.direction, np.eye(3))
        return "orientation" not in self.source.missing and not (unturned and self.source.modality not in ("MR", "CT"))

    def equals(self, other: Volume) -> bool:
        """Whether both hold the same values in the same places."""
        return self.grid.matches(other.grid) and np.array_equal(self.data, other.data)

    def sample(self, points: ArrayLike, outside: float | None = None) -> np.ndarray:
        """Interpolated values at LPS ``points`` (..., 3). The edge continues unless ``outside`` is given."""
        return sample(self.data, self.grid, points, outside)

    def smoothed(self, sigma_mm: ArrayLike) -> Volume:
        return Volume(smooth(self.data, self.grid, sigma_mm), self.grid, self.source)

    def resampled(self, grid: Grid) -> Volume:
        """This image on ``grid`` as float32, blurred first along the axes where ``grid`` is coarser."""
        source = self._reduced_for(grid)
        step = np.linalg.norm((source.grid.inverse @ grid.affine)[:3, :3], axis=1)
        data = smooth(source.data, source.grid, 0.4 * np.sqrt(np.maximum(step**2 - 1, 0)) * source.grid.spacing)
        return Volume(resample(data, source.grid, grid), grid, self.source)

    def _reduced_for(self, grid: Grid) -> Volume:
        """The part that ``grid`` covers, averaged in blocks where its voxels are far smaller than that needs."""
        size = np.array(self.grid.size)
        step = np.linalg.norm((self.grid.inverse @ grid.affine)[:3, :3], axis=1)
        index, margin = self.grid.to_index(grid.corners), np.ceil(1.2 * step) + 2
        start = np.clip(np.floor(index.min(axis=0)) - margin, 0, size - 1).astype(int)
        count = np.clip(np.ceil(index.max(axis=0)) + margin + 1, 1, size).astype(int) - start
        block = np.clip(step // 2, 1, np.maximum(count // 16, 1)).astype(int)
        data = self.data[tuple(slice(first, first + n) for first, n in zip(start, count, strict=True))[::-1]]
        for axis, width in enumerate(block[::-1]):
            if width > 1:
                firsts = np.arange(0, data.shape[axis], width)
                parts = (data.take(firsts + n, axis, mode="clip") for n in range(width))
                data = np.asarray(sum(part.astype(np.float32) for part in parts)) / np.float32(width)
        origin = self.grid.to_world(start + (block - 1) / 2)
        return Volume(data, Grid.build(data.shape[::-1], self.grid.spacing * block, origin, self.grid.direction))


@dataclass(frozen=True, eq=False)
class Frame:
    """One 2D image of a cine, and when it was acquired."""

    image: Volume
    time_s: float
