import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from motionmodel.imaging import Grid
from motionmodel.imaging.sampling import sample
from motionmodel.registration.filters import blur, pool, regrid, unpool
from motionmodel.registration.images import DeviceImage

sizes = st.tuples(st.integers(2, 9), st.integers(1, 9), st.integers(1, 9))
factors = st.tuples(*[st.integers(1, 3)] * 3)


def noise(size):
    return np.random.default_rng(0).random(size[::-1], np.float32)


@given(sizes, factors)
def test_blur_is_the_binomial_filter(size, passes):
    expected = noise(size)
    for axis, count in enumerate(passes[::-1]):
        for _ in range(count):
            expected = ndimage.correlate1d(expected, [0.25, 0.5, 0.25], axis, mode="nearest")
    np.testing.assert_allclose(blur(torch.from_numpy(noise(size)), passes), expected, atol=1e-5)


@given(sizes)
def test_sampling_is_trilinear_and_knows_the_outside(size):
    grid, data = Grid.build(size), noise(size)
    points = np.random.default_rng(1).uniform(-2, np.add(size, 1), (50, 3)).astype(np.float32)
    values, inside = DeviceImage(torch.from_numpy(data), grid).sample(torch.from_numpy(points.T.copy()))
    np.testing.assert_allclose(values, sample(data, grid, points), atol=1e-4)
    assert not inside[points[:, 0] < -1].any()
    assert (inside[np.all((points >= 0) & (points <= np.subtract(size, 1)), axis=1)] == 1).all()


@given(sizes, factors)
def test_pool_unpool_and_regrid_agree_on_where_the_nodes_lie(size, cell):
    nodes, voxels = Grid.build(size, cell, (np.array(cell) - 1) / 2), Grid.build(np.multiply(size, cell))
    values = torch.from_numpy(noise(size))
    expected = sample(noise(size), nodes, voxels.points())
    np.testing.assert_allclose(unpool(values, cell, voxels.size), expected, atol=1e-5)
    np.testing.assert_allclose(regrid(values, nodes, voxels), expected, atol=1e-5)
    centres = pool(torch.from_numpy(voxels.points()).movedim(-1, 0), cell).movedim(0, -1)
    np.testing.assert_allclose(centres, nodes.points(), atol=1e-4)
