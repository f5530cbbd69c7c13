"""Rigid registration for patient set-up, across contrasts and coordinate systems."""

from __future__ import annotations

import numpy as np
import torch
from scipy import fft, ndimage, optimize
from scipy.spatial.transform import Rotation
from torch import Tensor

from motionmodel.device import choose_device, gpu_memory
from motionmodel.errors import InputError
from motionmodel.imaging import Volume
from motionmodel.imaging.body import depth_below_skin
from motionmodel.progress import Progress, silent
from motionmodel.registration.filters import blur, derivative
from motionmodel.registration.images import DeviceImage, LocalContrast, indices, spacing_for
from motionmodel.registration.surroundings import patient_box, surrounding_air

SAME_PATIENT_SCORE = 0.33
"""A match that scores less is probably of another patient, or of another part of the body."""

_RADIUS_MM = 100.0
"""Rotations are measured by how far they move a point this far from the centre."""
_WALL_MM = 20.0
_NOISE_SHARE = 0.15
_SLIDES_MM = (-24.0, -12.0, 12.0, 24.0)


@gpu_memory()
def register_rigid(
    reference: Volume,
    other: Volume,
    *,
    weights: Volume | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> tuple[np.ndarray, float]:
    """The 4×4 LPS matrix that takes a point of ``reference`` to its place in ``other``, and how well they match.

    Any shift is found, and rotations up to about 10°. ``weights``, from 0 to 1 on any grid in the reference's
    coordinates, marks the tissue that stays still; by default that is the body wall. The score is 0 by chance and near
    1 for identical images: compare it with ``SAME_PATIENT_SCORE``.
    """
    for volume in (reference, other):
        if min(volume.grid.size) < 2:
            raise InputError(f"{volume.source.name} is a single slice.", "finding the set-up needs a volume")
    where = choose_device(device)
    fixed, moving = DeviceImage.of(reference, where), DeviceImage.of(other, where)
    box = patient_box(fixed.grid, surrounding_air(fixed))
    still = weights or _body_wall(fixed)

    def level(done: float, spacing_mm: float, voxels: int, points: int) -> _RigidLevel:
        progress("Finding the set-up", done)
        spacing_mm = max(spacing_mm, spacing_for(box, voxels))
        ours = fixed.on(box.with_spacing(np.maximum(box.spacing, spacing_mm)))
        return _RigidLevel(ours, moving.at_spacing(spacing_mm), still, spacing_mm, points)

    coarse = level(0.0, 7.0, 100_000, 2_000)
    poses = coarse.refined(coarse.likely_shifts(6))
    # A trunk looks much the same further along, and ribs repeat, so the finer level also tries its neighbours.
    poses = level(0.3, 3.5, 600_000, 4_000).refined([*poses[:2], *_slid(poses[0])])
    fine = level(0.7, 2.0, 2_000_000, 20_000)
    pose = fine.refined(poses[:2])[0]
    score = fine.score(pose)
    progress("Finding the set-up", 1.0)
    return pose, score


def _body_wall(image: DeviceImage) -> Volume:
    """Weights of 1 down to a little below the skin, and small ones within, for images that show no skin."""
    depth = depth_below_skin(image.at_spacing(4.0).volume())
    return Volume(np.where(depth.data < _WALL_MM, 1.0, 0.02), depth.grid)


def _slid(pose: np.ndarray) -> list[np.ndarray]:
    """``pose`` moved towards the feet and the head."""
    poses = np.tile(pose, (len(_SLIDES_MM), 1, 1))
    poses[:, :3, 3] += np.outer(_SLIDES_MM, pose[:3, 2])
    return list(poses)


class _Edges:
    """An image's gradient along L, P and S, in units of its typical size."""

    def __init__(self, image: DeviceImage) -> None:
        smooth = blur(image.data)
        along_index = torch.stack([derivative(smooth, axis, 1.0) for axis in range(3)])
        gradient = torch.tensordot(image.data.new_tensor(image.grid.inverse[:3, :3].T), along_index, dims=1)
        gradient *= image.measured(image.grid)
        length = gradient.square().sum(dim=0).sqrt()
        self.gradient, self.strength = (part / (length.mean() + 1e-9) for part in (gradient, length))
        self.grid = image.grid
        self._parts = [DeviceImage(part, image.grid) for part in self.gradient]

    def sample(self, index: Tensor) -> tuple[Tensor, Tensor]:
        """As ``Image.sample``, with the three components first."""
        samples = [part.sample(index) for part in self._parts]
        return torch.stack([values for values, _ in samples]), samples[0][1]


def _directions(gradient: Tensor) -> Tensor:
    """Features (5, ...) of gradients (3, ...) whose dot product is largest for parallel edges of either polarity.

    They are the traceless part of n·nᵀ, where n is the gradient, shortened to at most unit length.
    """
    x, y, z = gradient * (gradient.square().sum(dim=0) + 0.25).rsqrt()
    return torch.stack([x * y, x * z, y * z, (x * x - y * y) / 2, (2 * z * z - x * x - y * y) / 12**0.5])


class _RigidLevel:
    """Both images' edges at one resolution, compared at ``count`` points on the reference's still edges."""

    def __init__(
        self, reference: DeviceImage, other: DeviceImage, weights: Volume, spacing_mm: float, count: int
    ) -> None:
        self._spacing_mm = spacing_mm
        self._other = other
        self._ours, self._theirs = _Edges(reference), _Edges(other)
        grid, tensor = reference.grid, reference.data.new_tensor
        still = np.maximum(weights.resampled(grid).data, 0)
        self._weights = tensor(still)
        squared = self._ours.strength.square()
        self._evidence = self._weights * squared / (squared + 1)
        chance = np.cumsum(self._evidence.cpu().numpy(), dtype=float)
        if not chance[-1] > 0:
            raise InputError("None of the reference's tissue is marked as still, so no set-up can be found.")
        chosen = np.searchsorted(chance, (np.arange(count) + 0.5) / count * chance[-1])
        # Off the voxel centres, or interpolation would favour whole-voxel shifts.
        index = np.array(np.unravel_index(chosen, grid.shape)[::-1]) + np.random.default_rng(0).random((3, count)) - 0.5
        self._features = _directions(self._ours.sample(tensor(index))[0])[:, None]
        points = grid.to_world(index.T)
        self._centre = points.mean(axis=0)
        self._points = tensor(np.c_[points, np.ones(count)].T)
        self._enough_overlap = 0.5 * min(1.0, np.prod(other.grid.extent) / np.prod(grid.extent))

    def likely_shifts(self, count: int) -> list[np.ndarray]:
        """The best few of all whole-voxel translations, by correlating edge directions through the FFT."""
        grid, weights = self._ours.grid, self._weights
        reach = grid.to_index(self._theirs.grid.corners)
        first = np.floor(reach.min(axis=0))
        room = grid.cropped(first, np.ceil(reach.max(axis=0)) - first + 1)
        gradient, inside = self._theirs.sample(indices(room, self._theirs.grid, weights.device))
        ours, theirs = _directions(self._ours.gradient), _directions(gradient) * inside
        shape = [fft.next_fast_len(a + b - 1, real=True) for a, b in zip(grid.shape, room.shape, strict=True)]

        def correlate(left: Tensor, right: Tensor) -> np.ndarray:
            a, b = (fft.rfftn(part.cpu().numpy(), shape, axes=(1, 2, 3)) for part in (left.flip(1, 2, 3), right))
            return fft.irfftn((a * b).sum(axis=0), shape)

        our_energy = correlate(ours.square().sum(dim=0, keepdim=True) * weights, inside[None])
        their_energy = correlate(weights[None], theirs.square().sum(dim=0, keepdim=True))
        energy = np.sqrt(np.maximum(our_energy, 0) * np.maximum(their_energy, 0))
        # A small overlap correlates by chance, so this is the correlation times the root of the overlap.
        match = correlate(ours * weights, theirs) / np.sqrt(energy + 0.05 * energy.max() + 1e-12)
        peaks = np.argwhere(match == ndimage.maximum_filter(match, 3))
        best = peaks[np.argsort(-match[tuple(peaks.T)], kind="stable")[:count], ::-1]
        poses = np.tile(np.eye(4), (len(best), 1, 1))
        poses[:, :3, 3] = room.to_world(best - np.array(grid.size) + 1) - grid.origin
        return list(poses)

    def _correlations(self, poses: list[np.ndarray]) -> np.ndarray:
        """The correlation of edge directions at each pose."""
        matrices, tensor = np.array(poses), self._points.new_tensor
        index = tensor((self._theirs.grid.inverse @ matrices)[:, :3]) @ self._points
        gradient, inside = self._theirs.sample(index.transpose(0, 1).contiguous())
        ours, theirs = self._features, _directions(torch.einsum("pab,apn->bpn", tensor(matrices[:, :3, :3]), gradient))
        return self._correlation(ours, theirs, inside, inside.mean(dim=1)).cpu().numpy().astype(float)

    def refined(self, poses: list[np.ndarray]) -> list[np.ndarray]:
        """The peak of the correlation near each pose, from the best."""
        peaks = [self._climb(pose) for pose in poses]
        return [peaks[number] for number in np.argsort(-self._correlations(peaks), kind="stable")]

    def score(self, pose: np.ndarray) -> float:
        """The local correlation of edge strength in still tissue.

        Edges run much the same way in any two trunks. Only in the same one do their crests coincide.
        """
        grid = self._ours.grid
        data, inside = self._other.sample(indices(grid.transformed(pose), self._other.grid, self._weights.device))
        ours, theirs = (
            LocalContrast(DeviceImage(edges.strength, grid), self._spacing_mm, _NOISE_SHARE)(edges.strength)
            for edges in (self._ours, _Edges(DeviceImage(data, grid)))
        )
        weights = (self._evidence * inside).view(-1)
        match = self._correlation(ours.view(1, -1), theirs.view(1, -1), weights, weights.sum() / self._evidence.sum())
        return float(match.clamp(0, 1))

    def _correlation(self, ours: Tensor, theirs: Tensor, weights: Tensor, overlap: Tensor) -> Tensor:
        """Of features (channels, ..., points), lowered where the share ``overlap`` of the points is small."""
        both, our_energy, their_energy = (
            ((a * b).sum(dim=0) * weights).sum(dim=-1) for a, b in ((ours, theirs), (ours, ours), (theirs, theirs))
        )
        return both * ((overlap / self._enough_overlap).clamp(max=1) / (our_energy * their_energy + 1e-12)).sqrt()

    def _climb(self, pose: np.ndarray) -> np.ndarray:
        def moved(voxels: np.ndarray) -> np.ndarray:
            millimetres = voxels * self._spacing_mm
            step = np.eye(4)
            step[:3, :3] = Rotation.from_rotvec(millimetres[3:] / _RADIUS_MM).as_matrix()
            step[:3, 3] = self._centre + millimetres[:3] - step[:3, :3] @ self._centre
            return pose @ step

        def cost(voxels: np.ndarray) -> tuple[float, np.ndarray]:
            nudge = 0.1
            probes = voxels + nudge * np.vstack([np.eye(6), -np.eye(6)])
            values = -self._correlations([moved(probe) for probe in probes])
            return values.mean(), (values[:6] - values[6:]) / (2 * nudge)

        options = {"maxfun": 25, "gtol": 3e-4, "ftol": 1e-5}
        return moved(optimize.minimize(cost, np.zeros(6), jac=True, method="L-BFGS-B", options=options).x)
