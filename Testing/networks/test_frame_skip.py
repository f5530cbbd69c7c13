"""The frame skip's fixed layers, against a motion that is applied here with scipy."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from motionmodel.imaging import Grid, Volume
from motionmodel.io.models import read_arrays, write_arrays
from motionmodel.networks import base, inputs, plane_motion
from motionmodel.networks.motion_fit import MotionFit

PIXELS, PIXEL_MM, CELLS = 64, 2.75, 8
GRID = Grid.centred((80,) * 3, 3.0, (0, 0, 0))
TEXTURE = 1 + 3 * ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(GRID.shape), 1.5).astype(np.float32)
BOX = Grid.centred((8,) * 3, 28.0, (4, -3, 2), Rotation.from_rotvec((0.05, -0.04, 0.06)).as_matrix())


def batch_of(normal, backward):
    """The frame shows at each point x the texture at x + ``backward``(x)."""
    plane = inputs.upright_plane(np.array(normal) / np.linalg.norm(normal), (6, 2, -5), PIXELS, PIXEL_MM)
    points = plane.points()[0]
    frame = ndimage.map_coordinates(TEXTURE, np.moveaxis(GRID.to_index(points + backward(points))[..., ::-1], -1, 0))
    sample = inputs.slab_inputs(BOX, plane, inputs.TensorImage.of(Volume(TEXTURE, GRID), False))
    sample |= {"frames": torch.from_numpy(frame)[None], "spacing": torch.tensor(BOX.spacing, dtype=torch.float32)}
    return {name: tensor[None] for name, tensor in sample.items()}


@torch.no_grad()
def fitted(batch, steps):
    """The field at the box's voxels in LPS, after the search and some linear steps."""
    fit, weights = MotionFit(3, PIXELS * PIXEL_MM, torch.eye(3).tolist(), 0.5, 0.001), torch.ones(1, CELLS, CELLS)
    motion = fit(batch, [(plane_motion.searched(batch, PIXEL_MM, 2), weights)], torch.tensor([10.0]))
    for _ in range(steps):
        shifts = motion.at(plane_motion.lattice(batch, CELLS, PIXELS * PIXEL_MM))
        motion = fit(batch, [(plane_motion.linearised(batch, PIXEL_MM, shifts, CELLS), weights)], torch.tensor([10.0]))
    return motion.at(plane_motion.voxel_centres(batch, BOX.size))[0].numpy() @ BOX.direction.T


def test_the_search_reads_a_deep_forward_breath_in_full_and_in_any_contrast():
    batch = batch_of((1, 0, 0), lambda _: np.array([0, 12.0, 28.0]))
    for frames in (batch["frames"], -batch["frames"]):
        assert fitted(batch | {"frames": frames}, 0).mean(axis=(0, 1, 2)) == pytest.approx((0, 12, 28), abs=2)


@pytest.mark.parametrize("normal", [(1, 0, 0), (0, -1, 0), (1, 0.8, 0.3)])
def test_a_turn_and_a_shift_through_the_plane_are_found_beside_it(normal):
    def backward(points):
        return np.array([2.0, 3.0, 12.0]) + np.cross((0.02, -0.02, 0.04), points)

    misses = fitted(batch_of(normal, backward), 3) - backward(BOX.points())
    assert np.linalg.norm(misses[2:6, 2:6, 2:6], axis=-1).mean() < 0.8


def test_weights_from_before_the_skip_open_as_they_were(tmp_path):
    newer = {"frame_skip": False, "binning": 1, "organ_weight": 0.0, "own_modes": 0}
    network = base.build("refiner", "small", newer | {"pixels": 48, "pixel_mm": 5.5})
    base.save(network, tmp_path / "weights")
    arrays, description = read_arrays(tmp_path / "weights", "weights")
    older = {name: value for name, value in description["config"].items() if name not in newer}
    write_arrays(tmp_path / "weights", arrays, description | {"config": older})
    assert base.load(tmp_path / "weights").config == network.config
