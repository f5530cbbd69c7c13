from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from motionmodel.imaging import Grid, Landmarks, Series, Volume
from motionmodel.imaging.body import body_mask
from motionmodel.io.annotations import read_landmarks
from motionmodel.io.images import read_series
from motionmodel.methods.cine import track
from motionmodel.modelling.body_wall import find_cavity
from motionmodel.modelling.population_prior import generic_model
from motionmodel.phantom import EXHALE, INHALE, Phantom

GRID = Grid.centred((130, 66, 80), 4.0, (0, 0, 0))
DOME_MM, APEX_MM = -20.0, 120.0


@cache
def torso(wall_mm=25.0, lung_hu=-850.0, arms=False):
    """A CT of an elliptical cavity with half-axes of 130 and 80 mm. The arms touch the flanks."""
    x, y, z = np.moveaxis(GRID.points(), -1, 0)
    cavity = (np.hypot(x / 130, y / 80) < 1) & (z < APEX_MM)
    body = np.hypot(x / (130 + wall_mm), y / (80 + wall_mm)) < 1
    if arms:
        body |= np.hypot(np.abs(x) - 165 - wall_mm, y) < 45
    lungs = cavity & (z > DOME_MM) & (np.abs(x) > 25)
    data = np.select([lungs, cavity, body], [lung_hu, 60.0, -60.0], -1000.0)
    return Volume(data + np.random.default_rng(0).normal(0, 15, GRID.shape), GRID)


def part_of(volume, low, high):
    return volume.resampled(Grid.around([low, high], 4.0))


def inside_mm(cavity, points):
    return Volume(cavity.inside_mm, cavity.grid).sample(points)


def usual_breath(volume):
    model = generic_model(volume)
    return model.own_field(model.prior.at(1.0)).inverse()


@pytest.mark.parametrize("lung_hu", [-900.0, -620.0])
def test_the_dome_is_found_under_lungs_of_any_density(lung_hu):
    assert abs(find_cavity(torso(lung_hu=lung_hu)).dome_mm - DOME_MM) < 8


def test_dark_back_muscle_below_the_liver_is_not_lung():
    x, y, z = np.moveaxis(GRID.points(), -1, 0)
    cavity, body = np.hypot(x / 130, y / 80) < 1, np.hypot(x / 155, y / 105) < 1
    muscle = (np.hypot(x / 147, y / 97) < 1) & (y > 25) & (z < -60)
    t2 = np.select([muscle, cavity, body], [40.0, 300.0, 160.0], 0.0)
    t2 = Volume(np.abs(t2 + np.random.default_rng(0).normal(0, 10, GRID.shape)), GRID)
    breath = usual_breath(part_of(t2, (-110, -120, -150), (-30, 120, 80)))
    assert breath.at([(-70, 0, 0), (-70, -30, 50)])[:, 2].max() < -12


@pytest.mark.parametrize("offset", [0, 1024])
def test_one_lung_is_enough_to_find_the_dome_in_ct(offset):
    ct = torso(wall_mm=42.0)
    x, y, _ = np.moveaxis(GRID.points(), -1, 0)
    filled = (np.hypot(x / 130, y / 80) < 1) & (x > 0)
    assert abs(find_cavity(Volume(np.where(filled, 20, ct.data) + offset, GRID)).dome_mm - DOME_MM) < 8


@pytest.mark.parametrize("wall_mm", [16.0, 42.0])
def test_thin_and_thick_walls_are_measured_in_chest_and_belly(wall_mm):
    on_the_wall = [(x, y, z) for x, y in ((-130, 0), (130, 0), (-65, -69)) for z in (-70, 40)]
    assert np.abs(inside_mm(find_cavity(torso(wall_mm)), on_the_wall)).max() < 5


def test_arms_shoulders_and_spine_are_not_cavity():
    cavity = find_cavity(torso(arms=True))
    assert (inside_mm(cavity, [(-190, 0, -80), (190, 0, -80), (70, 0, APEX_MM + 25), (0, 55, -80)]) < -5).all()
    assert (inside_mm(cavity, [(-110, 0, -80), (110, 0, -80), (0, 0, -80), (70, 0, 60)]) > 5).all()
    assert abs(cavity.midline_mm) < 5


@pytest.mark.parametrize("towards", [1, -1], ids=["back", "front"])
def test_lungs_that_the_image_cuts_open_are_still_body(towards):
    cut = part_of(torso(), (-200, -120 * towards, -150), (200, 45 * towards, 150))
    body = body_mask(cut)
    assert body.sample([(-70, 0, 50), (70, 40 * towards, 50)]).min() == 1
    assert body.sample([(-180, 40 * towards, 50), (0, -116 * towards, 50)]).max() == 0


def test_skin_that_shows_only_beside_the_belly_leaves_the_belly_whole():
    ct = torso()
    x, _, z = np.moveaxis(GRID.points(), -1, 0)
    waisted = Volume(np.where((x > 130) & (z < DOME_MM - 20), -1000, ct.data), GRID)
    cavity = find_cavity(part_of(waisted, (-100, -30, -150), (145, 30, 60)))
    assert inside_mm(cavity, [(80, 0, -70)])[0] > 10


def test_an_oblique_image_has_the_same_cavity():
    turned = Rotation.from_euler("xyz", (12, -8, 20), degrees=True).as_matrix()
    cavity = find_cavity(torso().resampled(Grid.centred((105, 80, 75), 4.0, (0, 0, 0), turned)))
    assert abs(cavity.dome_mm - DOME_MM) < 10
    assert np.abs(inside_mm(cavity, [(-130, 0, -50), (130, 0, 40), (-65, -69, 40)])).max() < 5


@pytest.mark.parametrize("side", [-1, 1], ids=["right", "left"])
def test_half_a_belly_descends_and_turns_towards_the_midline(side):
    breath = usual_breath(part_of(torso(), (170 * side, -120, -150), (30 * side, 120, 60)))
    front, back, flank, middle, wall = breath.at(
        np.array([(60, -45, -70), (60, 35, -70), (110, 0, -70), (45, 0, -70), (146, 0, -70)]) * (side, 1, 1)
    )
    assert max(front[2], back[2], flank[2]) < -10
    assert side * front[0] < -1 < 1 < side * back[0]
    assert flank[1] < middle[1] - 2
    assert np.linalg.norm(wall) < 2


def test_lung_moves_less_towards_its_apex_and_its_front():
    base, back, front, apex = -usual_breath(torso()).at([(70, 0, -10), (70, 40, 50), (70, -45, 50), (70, 0, 105)])[:, 2]
    assert base > back + 2 > front + 4 > apex + 4


@pytest.mark.parametrize("contrast", ["mri", "t1", "ct"])
def test_the_phantoms_organs_are_inside_and_its_wall_outside(contrast):
    phantom = Phantom(2, contrast, spacing_mm=4.0)
    depths, labels = inside_mm(find_cavity(phantom.volume()), phantom.landmarks.points), phantom.landmarks.labels
    liver, wall = (depths[[label.startswith(part) for label in labels]] for part in ("liver", "wall"))
    assert (liver > 0).mean() > 0.95
    assert (wall < 0).mean() > 0.9


def test_a_part_too_thin_to_hold_a_cavity_still_gives_a_model():
    grid = Grid.centred((20, 20, 20), 4.0, (0, 0, 0))
    ball = Volume(100.0 * (np.linalg.norm(grid.points(), axis=-1) < 16), grid)
    assert np.isfinite(generic_model(ball).basis.modes).all()


def test_real_livers_are_placed_from_one_coronal_slice(data):
    errors = []
    for subject in sorted((data / "liver-mri").glob("subject*")):
        marks, moved = (read_landmarks(subject / f"{name}.mrk.json") for name in ("exhale", "inhale1"))
        model = generic_model(read_series(subject / "exhale.nrrd").images[0])
        found = track(read_series(subject / "inhale1-coronal.nrrd"), model, marks).trajectories()
        misses = np.linalg.norm(found.positions[0] - moved.points, axis=1)
        liver = np.array([label.startswith("liver") for label in marks.labels])
        errors.append((misses[liver].mean(), misses[~liver].mean()))
    assert (np.mean(errors, axis=0) < (2.5, 3.5)).all()


@pytest.mark.parametrize("subject", range(1, 7))
def test_real_livers_descend_in_slabs_that_show_little_lung(data, subject):
    t2, labels = (
        read_series(data / "static" / f"abdomen-t2-{subject}{end}.nii.gz").images[0] for end in ("", "-labels")
    )
    liver = labels.grid.to_world(np.argwhere(labels.data == 1)[::50, ::-1])
    (left, _, level), corners = np.median(liver, axis=0), t2.grid.corners
    for left_mm, top in ((30, np.inf), (50, level + 20), (np.inf, level + 20)):
        low, high = np.clip(
            [(left - left_mm, -np.inf, -np.inf), (left + left_mm, np.inf, top)], corners.min(0), corners.max(0)
        )
        shown = liver[((liver > low) & (liver < high)).all(axis=1)]
        assert np.median(usual_breath(part_of(t2, low, high)).at(shown)[:, 2]) < -11


def test_a_volume_taken_at_inhale_reaches_a_whole_breath_above_it():
    phantom = Phantom(0, "mri", spacing_mm=4.0, amplitude_mm=22)
    liver = phantom.landmarks.points[np.char.startswith(phantom.landmarks.labels, "liver")]
    drawn = Landmarks(tuple(map(str, range(len(liver)))), phantom.move(liver, INHALE))
    cine = Series([phantom.image(phantom.plane("sagittal"), EXHALE)])
    found = track(cine, generic_model(phantom.volume(INHALE)), drawn).trajectories()
    assert found.ok.all()
    assert (
        np.linalg.norm(found.positions[0] - liver, axis=1).mean()
        < 0.2 * np.linalg.norm(drawn.points - liver, axis=1).mean()
    )
