"""Ordinary trouble. Images are drawn here by SciPy from a random texture, so the truth shares nothing with tracking."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from motionmodel.errors import InputError
from motionmodel.imaging import ForwardField, Frame, Grid, Landmarks, Series, Volume
from motionmodel.matching.bands import find_bands
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import model_from_fields
from motionmodel.motion import Targets
from motionmodel.tracking.in_plane import InPlaneEstimator, in_plane_model
from motionmodel.tracking.model_estimator import ModelEstimator

GRID = Grid.centred((60, 60, 60), 3.0, (0, 0, 0))
SAGITTAL = np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0]])
BREATH_MM = np.array([0, 0, -12.0])
DEPTHS = np.sin(np.pi * np.arange(12) / 12) ** 2
MARKS = np.array([[0, -20, 10], [0, 5, 0], [0, 20, 16.0]])
with_and_without_model = pytest.mark.parametrize("modelled", [True, False], ids=["model", "cine alone"])


def plane(left_mm=0.0, pixels=80):
    return Grid.centred((pixels, pixels, 1), (2, 2, 3), (left_mm, 0, 0), SAGITTAL)


@cache
def tissue(seed, grain=1.3):
    texture = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=GRID.shape), grain)
    return np.float32(100 * np.exp(0.25 * texture / texture.std()))


def breath(points):
    """A column of organs slides inside a still wall."""
    return np.clip((60 - np.hypot(points[..., :1], points[..., 1:2])) / 10, 0, 1) * BREATH_MM


@cache
def model():
    grid = GRID.with_spacing(6.0)
    return model_from_fields(Volume(tissue(0), GRID), [ForwardField(np.float32(breath(grid.points())), grid)])


def frame(grid, depth=0.0, setup=None, gain=1.0, texture=None):
    points = grid.points() if setup is None else (grid.points() - setup[:3, 3]) @ setup[:3, :3]
    index = np.moveaxis((points - depth * breath(points)) / 3 + 29.5, -1, 0)[::-1]
    pixels = gain * ndimage.map_coordinates(tissue(0) if texture is None else texture, index, order=1, mode="nearest")
    return Volume(np.float32(np.abs(pixels + np.random.default_rng(int(1e3 * depth)).normal(0, 2, grid.shape))), grid)


def band(degrees, width_mm, gain, offset_mm=0.0):
    across = plane().points() @ (0, np.cos(np.radians(degrees)), np.sin(np.radians(degrees))) - offset_mm
    return 1 - (1 - gain) * np.clip(0.5 + (width_mm / 2 - np.abs(across)) / 2, 0, 1)


def rigid(degrees=(0, 0, 0), shift_mm=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift_mm])
    return matrix


def estimator_for(first, modelled):
    return ModelEstimator(model()) if modelled else InPlaneEstimator(in_plane_model(first, [first.grid]))


def follow(estimator, frames, marks=MARKS):
    """The states, and the positions and radii that they alone give."""
    states = [estimator.estimate(Frame(image, number / 4)) for number, image in enumerate(frames)]
    return states, *Targets(estimator.model, Landmarks(tuple(map(str, marks)), marks), ()).locate(states)[:2]


@with_and_without_model
@pytest.mark.parametrize("bands", [[(90, 10, 0.15)], [(62, 30, 0.4)], [(80, 8, 0.05), (20, 14, 0.5, 10)]], ids=str)
def test_tissue_is_followed_through_still_bands(bands, modelled):
    gain = np.prod([band(*own) for own in bands], axis=0)
    frames = [frame(plane(), depth, gain=gain) for depth in DEPTHS]
    estimator = estimator_for(frames[0], modelled)
    states, positions, _ = follow(estimator, frames)
    assert len(find_bands(frames[0])) == len(bands)
    assert all(state.ok for state in states)
    assert np.linalg.norm(positions - MARKS - DEPTHS[:, None, None] * BREATH_MM, axis=-1).mean() < 0.4
    assert estimator.matched.image.data[gain < 0.6].mean() == pytest.approx(tissue(0).mean(), rel=0.15)


def test_dark_anatomy_is_no_band():
    _, back, up = np.moveaxis(plane().points(), -1, 0)
    shapes = {
        "a winding vessel": np.abs(back - 8 * np.sin(up / 20)) < 6,
        "a straight vessel that ends": (np.abs(back) < 6) & (up > 0),
        "lung over a dome": up > 10 - back**2 / 150,
        "an insert with its target": (np.abs(back) < 30) & (np.hypot(back, up) > 7),
    }
    assert [name for name, dark in shapes.items() if find_bands(frame(plane(), gain=1 - 0.8 * dark))] == []


def test_a_dark_strip_that_the_model_has_too_is_left_alone():
    rod = np.float32(np.where(np.abs(GRID.points()[..., 1]) < 9, 0.2, 1) * tissue(0))
    estimator, image = ModelEstimator(replace(model(), reference=Volume(rod, GRID))), frame(plane(), texture=rod)
    assert find_bands(image)
    assert follow(estimator, [image])[0][0].ok
    assert estimator.matched.image.equals(image)


@with_and_without_model
def test_a_strangers_slices_are_untrusted_in_a_small_field_of_view(modelled):
    small = plane(pixels=28)
    own = [frame(small, depth) for depth in DEPTHS]
    strangers = [frame(small, texture=tissue(seed, 2.0)) for seed in range(1, 5)]
    states, *_ = follow(estimator_for(own[0], modelled), [own[0], *strangers, *own[1:]])
    assert [state.ok for state in states] == [True] + [False] * 4 + [True] * 11


def test_a_fair_likeness_is_trusted_in_a_wide_field_of_view_but_not_in_a_small_one():
    alike = tissue(0) + 0.65 * (tissue(1) - 100)
    wide, small = (follow(ModelEstimator(model()), [frame(plane(pixels=n), texture=alike)])[0][0] for n in (88, 24))
    assert small.match > 0.6
    assert (wide.ok, small.ok) == (True, False)


@pytest.mark.parametrize("degrees", [(4, 0, 0), (0, -3, 0), (-2, 1, 2)], ids=str)
def test_a_turned_patient_is_found(degrees):
    setup, marks = rigid(degrees, (1, -2, 1)), np.array([[40, 0, 50.0], [-30, 30, -40]])
    _, positions, _ = follow(ModelEstimator(model()), [frame(plane(), depth, setup) for depth in (0, 1)], marks)
    assert np.abs(positions[1] - (marks + breath(marks)) @ setup[:3, :3].T - setup[:3, 3]).max() < 0.8


@pytest.mark.parametrize("setup", [rigid(shift_mm=(0, 4, 0)), rigid((3, 0, 0), (15, -20, 10))], ids=["near", "far"])
def test_an_inverted_setup_is_refused_at_every_frame(setup):
    image, estimator = frame(plane(), 0.3, setup), ModelEstimator(model(), np.linalg.inv(setup))
    for time_s in (0.0, 0.25):
        with pytest.raises(InputError, match=r"inverse of the set-up.*Invert the transform"):
            estimator.estimate(Frame(image, time_s))


@pytest.mark.parametrize("true_mm", [8, 11, 0])
def test_a_setup_that_is_right_or_merely_off_is_not_called_inverted(true_mm):
    image = frame(plane(), 0.3, rigid(shift_mm=(0, true_mm, 0)))
    (state,), positions, _ = follow(ModelEstimator(model(), rigid(shift_mm=(0, 8, 0))), [image])
    assert state.ok
    assert positions[0, :, 1] == pytest.approx(MARKS[:, 1] + true_mm, abs=0.7)


def test_a_cine_that_only_the_inverse_puts_in_the_model_says_so():
    away = replace(frame(plane()), grid=plane(200))
    with pytest.raises(InputError, match="would lie inside it with the inverse"):
        track(Series([away]), model(), setup=rigid(shift_mm=(-200, 0, 0)))


def test_radii_cover_the_whole_breath_only_where_the_plane_shows_none_of_it():
    truth = MARKS + DEPTHS[:, None, None] * BREATH_MM
    (_, positions, in_wall), (_, _, in_organs) = (
        follow(ModelEstimator(model()), [frame(plane(left_mm), depth) for depth in DEPTHS]) for left_mm in (75, 0)
    )
    assert (np.linalg.norm(positions - truth, axis=-1) < in_wall).mean() > 0.9
    assert in_organs.mean() < 0.3 * in_wall.mean()


@pytest.mark.parametrize(("planes", "spacing_mm"), [(1, 4), (2, 7)])
def test_a_cine_alone_is_shown_on_a_fine_grid_that_holds_its_lattice(planes, spacing_mm):
    coronal = Grid.centred((80, 80, 1), 2.0, (0, 0, 0), [[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    basis = in_plane_model(frame(plane()), [plane(), coronal][:planes]).basis
    assert basis.grid.spacing[:2] == pytest.approx(spacing_mm, abs=0.6)
    assert all(basis.grid.contains(lattice.points(), margin_mm=0.1).all() for lattice in basis.lattices)
