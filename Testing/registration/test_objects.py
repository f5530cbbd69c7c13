"""Objects that move alone, drawn by formulae that share nothing with the product."""

import numpy as np
import pytest
from scipy import ndimage

from motionmodel.clinical.phases import Phases
from motionmodel.imaging import Grid, Landmarks, Series, Volume
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import fit
from motionmodel.registration import register

GRID = Grid.centred((56, 48, 56), (2.5, 2.5, 2.5), (0, 0, 0))
START, TRAVEL = np.array([-8.7, 0.4, 12.3]), np.array([3.0, -4.0, -24.0])


def inside(depth_mm):
    return np.clip(0.5 + depth_mm / 2.5, 0, 1)


def phantom(depth, size_mm, order=2, grid=GRID):
    """A CT of a still cylinder, in whose uniform insert a sphere or a cube slides."""
    points = grid.points()
    radius = np.linalg.norm(points[..., :2], axis=-1)
    ends = inside(62 - np.abs(points[..., 2]))
    target = inside(size_mm / 2 - np.linalg.norm(points - START - depth * TRAVEL, order, axis=-1))
    insert = inside(33 - np.linalg.norm(points[..., :2] - (-8, 0), axis=-1))
    data = ends * (1000 * inside(54 - radius) - 750 * insert) + 780 * target - 1000
    return Volume(data + np.random.default_rng(round(1000 * depth)).normal(0, 15, grid.shape), grid)


@pytest.mark.parametrize(("size_mm", "order"), [(10, 2), (30, np.inf)], ids=["small sphere", "large cube"])
def test_a_phantoms_target_moves_rigidly_and_its_body_stays(size_mm, order):
    field = register(phantom(0, size_mm, order), phantom(1, size_mm, order))
    on_target = START + size_mm / 2 * np.vstack([np.eye(3), -np.eye(3)])
    assert np.linalg.norm(field.at(on_target) - TRAVEL, axis=1).max() < 0.5
    assert np.linalg.norm(field.at([(45, 0, 0), (0, 48, 30)]), axis=1).max() < 2  # Little shows a cylinder sliding.


def test_a_phantoms_4dct_gives_its_end_phase_its_path_and_the_motion_through_a_plane():
    depths = np.array([1.0, 0.6, 0.0, 0.3])
    model = fit(Series([phantom(depth, 12) for depth in depths]))
    target = Landmarks(("target",), START[None])
    assert model.reference_phase == 2
    np.testing.assert_allclose(model.prior.depth(model.phases), depths, atol=0.03)
    np.testing.assert_allclose(Phases(model).places(target, [])[:, 0], START + np.outer(depths, TRAVEL), atol=0.4)

    plane = Grid.centred((80, 80, 1), (1.7, 1.7, 2.5), (0, -1.5, 0), np.eye(3)[:, [0, 2, 1]])
    shown = np.array([0.1, 0.5, 0.9, 1.1])
    paths = track(Series([phantom(depth, 12, grid=plane) for depth in shown], 0.3 * np.arange(4)), model, target)
    errors = paths.trajectories().positions[:, 0] - START - np.outer(shown, TRAVEL)
    assert np.linalg.norm(errors, axis=1).max() < 0.7


def test_a_tumour_stays_on_the_wall_while_lung_slides_past():
    grid, rng = Grid.centred((50, 44, 52), (2, 2, 2.5), (0, 0, 0)), np.random.default_rng(0)
    vessels, muscle = (ndimage.gaussian_filter(rng.normal(size=grid.shape), 1) * 7 for _ in range(2))
    points, centre = grid.points(), np.array([0, 16, 0])
    wall, tumour = inside(points[..., 1] - 20), inside(7 - np.linalg.norm(points - centre, axis=-1))

    def chest(slide_mm):
        lung = 250 * np.maximum(np.roll(vessels, round(-slide_mm / 2.5), 0) - 0.8, 0) - 850
        data = (1 - tumour) * ((1 - wall) * lung + wall * 40 * muscle) + 30 * tumour
        return Volume(data + rng.normal(0, 15, grid.shape), grid)

    on_tumour, in_lung = register(chest(0), chest(15)).at([centre - (0, 2, 0), (0, -10, 0)])
    assert np.linalg.norm(on_tumour) < 1
    assert np.linalg.norm(in_lung - (0, 0, -15)) < 1
