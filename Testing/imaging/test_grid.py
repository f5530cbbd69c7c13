import sys
from unittest import mock

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from motionmodel.imaging import Grid, Roi, Series, Volume, sampling
from motionmodel.imaging.sampling import gradient, resample, sample
from motionmodel.imaging.shapes import carried

seeds = st.integers(0, 10_000)


def random_grid(seed, least=2):
    rng = np.random.default_rng(seed)
    direction = Rotation.random(random_state=seed).as_matrix() * (1, 1, rng.choice((-1, 1)))
    return Grid.build(rng.integers(least, 9, 3), rng.uniform(0.5, 5, 3), rng.uniform(-200, 200, 3), direction)


@given(seeds)
def test_voxels_lie_where_itk_puts_them(seed):
    grid = random_grid(seed)
    image = sitk.Image(grid.size, sitk.sitkUInt8)
    image.SetSpacing(grid.spacing.tolist())
    image.SetOrigin(grid.origin.tolist())
    image.SetDirection(grid.direction.ravel().tolist())
    i, j, k = (count - 1 for count in grid.size)
    np.testing.assert_allclose(
        grid.points()[k, j // 2, i], image.TransformIndexToPhysicalPoint((i, j // 2, k)), atol=1e-3
    )
    np.testing.assert_allclose(
        grid.to_index((1, 2, 3)), image.TransformPhysicalPointToContinuousIndex((1, 2, 3)), atol=1e-6
    )


@given(seeds)
def test_a_new_spacing_keeps_the_box(seed):
    grid = random_grid(seed, least=1)
    other = grid.with_spacing(1.7)
    np.testing.assert_allclose(other.extent, grid.extent)
    np.testing.assert_allclose(other.centre, grid.centre)
    assert other.is_slice == grid.is_slice


@given(seeds)
def test_a_linear_ramp_is_sampled_resampled_and_differentiated_exactly(seed):
    grid, slope = random_grid(seed), np.array([0.3, -1.0, 2.0])
    ramp = Volume((grid.points() - grid.centre) @ slope, grid)
    inner = Grid.centred((2, 2, 2), 0.2, grid.centre)
    expected = (inner.points() - grid.centre) @ slope
    np.testing.assert_allclose(ramp.sample(inner.points()), expected, atol=1e-3)
    np.testing.assert_allclose(ramp.resampled(inner).data, expected, atol=1e-3)
    np.testing.assert_allclose(ramp.sample(grid.centre), 0, atol=1e-3)
    np.testing.assert_allclose(gradient(ramp.data, grid)[0, 0, 0], slope, atol=1e-3)


@given(seeds)
def test_sampling_gives_the_same_without_the_compiler_inside_and_beyond_the_grid(seed):
    grid, rng = random_grid(seed, least=1), np.random.default_rng(seed)
    array, points = rng.random((*grid.shape, 2), np.float32), grid.centre + rng.normal(0, 10, (50, 3))
    with mock.patch.dict(sys.modules, numba=None):
        plain = sampling._interpolator.__wrapped__()
    assert plain is not sampling._interpolator()
    with mock.patch.object(sampling, "_interpolator", return_value=plain):
        expected = sample(array, grid, points)
    np.testing.assert_allclose(sample(array, grid, points), expected, atol=1e-5)


def test_a_large_grid_is_resampled_whole():
    source, grid = Grid.centred((4, 4, 4), 50, 0), Grid.centred((120, 110, 45), 1, 0)
    assert len(list(grid.slabs())) > 1
    np.testing.assert_allclose(resample(source.points(), source, grid), grid.points(), atol=1e-3)


@pytest.mark.parametrize("dtype", [">i2", "u1", "?", "f2", "f8"])
def test_any_pixel_type_is_sampled_in_any_memory_order(dtype):
    ramp = np.indices((2, 2, 2))[0].astype(dtype).T
    assert sample(ramp, Grid.build((2, 2, 2)), (0.25, 0.5, 1)) == 0.25


def test_points_that_are_no_number_stay_inside_the_array():
    points = [(np.nan, 0, 0), (np.inf, -np.inf, 1e300)]
    assert sample(np.ones((2, 2, 2), np.float32), Grid.build((2, 2, 2)), points).tolist() == [1, 1]


def test_a_series_tells_crossing_planes_from_parallel_ones():
    axial = Grid.build((4, 4, 1))
    coronal = Grid.build((4, 4, 1), direction=[[1, 0, 0], [0, 0, 1], [0, 1, 0]])
    above = axial.cropped((0, 0, 3), axial.size)

    def series(*grids):
        return Series([Volume(np.zeros(grid.shape), grid) for grid in grids])

    alternating = series(axial, coronal, Grid.build((4, 4, 1)), coronal)
    assert (alternating.kind, [list(p) for p in alternating.positions]) == ("cine", [[0, 2], [1, 3]])
    assert series(axial, above).kind == "multislice"


def test_a_region_of_one_voxel_survives_a_move_between_voxel_centres():
    grid = Grid.build((1, 1, 2), 2.0)
    moved = carried(Roi("seed", Volume(np.array([[[1]], [[0]]]), grid)), lambda p: p + 7, lambda p: p - 7)
    np.testing.assert_allclose(moved.centroid, (7, 7, 7), atol=1.01)


def test_a_fine_image_keeps_its_place_on_a_far_coarser_grid():
    grid = Grid.centred((103, 90, 71), 0.5, (0, 0, 0))
    coarse = Grid.centred((4, 3, 2), 3.3, (2, -3, 1))
    ramp = Volume(grid.points() @ (1.0, 2.0, -3.0), grid)
    np.testing.assert_allclose(ramp.resampled(coarse).data, coarse.points() @ (1.0, 2.0, -3.0), atol=0.01)


def test_the_last_rows_of_a_fine_image_count_on_a_coarser_grid():
    grid, data = Grid.build((67, 2, 2), 0.5), np.ones((2, 2, 67))
    data[..., -2:] = 0
    beyond = Grid.build((1, 1, 1), 4.0, (50, 0, 0))
    assert Volume(data, grid).resampled(beyond).data.item() < 0.5
