import numpy as np
import pytest
from scipy import ndimage

from motionmodel.imaging import Frame, Grid, Volume
from motionmodel.matching.lattice import LatticeScale, lattice_for
from motionmodel.tracking.plane_tracker import PlaneTracker

PLANE = Grid.build((120, 90, 1), (1.5, 2.0, 5.0))
LATTICE = lattice_for(PLANE, 15.0)
TEXTURE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=PLANE.shape[1:]), 2.0)


def moved(shift_mm, image=TEXTURE):
    """The frame whose displacement to ``image`` is ``shift_mm``, along i and j."""
    return ndimage.shift(image, -np.divide(shift_mm, PLANE.spacing[:2])[::-1], mode="mirror")


def followed(*images):
    tracker = PlaneTracker(PLANE, LATTICE)
    for number, image in enumerate(images):
        assert tracker.follow(Frame(Volume(image[None], PLANE), number / 5))[0]
    return tracker


@pytest.fixture
def scale():
    scale = LatticeScale(PLANE, LATTICE, 1.0, 0.01, on_change=False)
    scale.set_reference(TEXTURE)
    return scale


def test_the_reference_is_warped_as_scipy_interpolates_it(scale):
    nodes = np.random.default_rng(1).normal(0, 4, (2, *LATTICE.shape[1:])).astype(np.float32)
    among_nodes = LATTICE.to_index(PLANE.points()[0]).transpose(2, 0, 1)[1::-1]
    shifts = [ndimage.map_coordinates(nodes[axis], among_nodes, order=1) / PLANE.spacing[axis] for axis in (1, 0)]
    expected = ndimage.map_coordinates(scale.reference, np.indices(TEXTURE.shape) + shifts, order=1)
    assert np.mean(np.abs(scale.step(scale.reference, nodes).warped - expected) > 1e-3) < 1e-3


@pytest.mark.parametrize("wild", [np.nan, np.inf, -1e30])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_wild_nodes_show_nothing_of_the_reference(scale, wild):
    assert not scale.step(scale.reference, np.full((2, *LATTICE.shape[1:]), wild, np.float32)).warped.any()


@pytest.mark.parametrize("shift_mm", [(0.7, -1.1), (4.0, 3.0), (-15.0, 26.0)])
def test_a_shift_is_found_from_one_frame(shift_mm):
    nodes = followed(TEXTURE, moved(shift_mm)).nodes
    assert np.abs(nodes[:, 3:-3, 3:-3] - np.reshape(shift_mm, (2, 1, 1))).mean() < 0.1


def test_steps_do_not_overshoot_on_a_sharp_clean_image():
    sharp = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=TEXTURE.shape), 0.8)
    nodes = followed(sharp, moved((0, 1.5), sharp), moved((0, 3.0), sharp)).nodes
    assert np.abs(nodes[1, 3:-3, 3:-3] - 3.0).mean() < 0.15


def test_nodes_are_doubted_along_stripes_and_where_tissue_slides():
    stripes = followed(*[np.tile(TEXTURE[:1], (len(TEXTURE), 1))] * 2).deviations.mean(axis=(1, 2))
    assert stripes[1] > 3 * stripes[0]
    sliding = followed(TEXTURE, np.hstack([TEXTURE[:, :60], moved((0, 6))[:, 60:]])).deviations[1, 3:-3].mean(axis=0)
    assert sliding[6] > 3 * max(sliding[2], sliding[-3])
