from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from motionmodel.errors import InputError
from motionmodel.forecasting.horizons import with_horizons
from motionmodel.imaging import ForwardField, Grid, Landmarks, Series, Source, Volume
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import model_from_fields
from motionmodel.modelling.population_prior import generic_model
from motionmodel.motion.breathing import setup_shift
from motionmodel.phantom import INHALE, Breath, Phantom
from Testing.tracking.scenarios import spoilt, tracked_errors, truth
from Testing.tracking.studies import BREATHS, TIMES, cine, model, phantom

with_and_without_model = pytest.mark.parametrize("patient", [model, lambda: None], ids=["model", "cine alone"])


def unmoved(breaths):
    return np.linalg.norm(truth(phantom(), breaths) - phantom().landmarks.points, axis=-1)


def in_plane_marks(plane):
    points = phantom().landmarks.points
    liver = points[[label.startswith("liver") for label in phantom().landmarks.labels]]
    liver = liver[np.abs((liver - plane.origin) @ plane.normal).argsort()[:6]]
    liver = liver - np.outer((liver - plane.origin) @ plane.normal, plane.normal)
    return Landmarks(tuple("abcdef"), liver)


def test_landmarks_and_tumour_are_found_in_3d_within_their_radii():
    result = track(cine(), model(), phantom().landmarks, [phantom().tumour])
    paths = result.trajectories()
    points = np.vstack([phantom().landmarks.points, phantom().tumour.centroid])
    errors = np.linalg.norm(paths.positions - truth(phantom(), BREATHS, points), axis=-1)
    assert paths.ok.all()
    assert errors.mean() < 0.7 < 3 < unmoved(BREATHS).mean()
    assert errors[:, -1].max() < 1.5
    assert (errors < paths.radii95_mm).mean() > 0.9
    assert not setup_shift(result).any()


def test_oblique_and_alternating_planes_are_tracked():
    sagittal, coronal = phantom().plane("sagittal", 2.5), phantom().plane("coronal", 2.5)
    turned = Rotation.from_rotvec((10, 5, 30), degrees=True).as_matrix() @ sagittal.direction * (1, 1, -1)
    planes = [Grid.centred(sagittal.size, sagittal.spacing, phantom().tumour.centroid, turned), coronal]
    _, paths, errors = tracked_errors(
        phantom(), model(), phantom().cine(TIMES[:12], BREATHS[:12], planes), BREATHS[:12]
    )
    assert paths.ok.all()
    assert errors.mean() < 0.7


def test_a_breath_twice_as_deep_as_the_pair_is_followed_after_a_jump():
    pair = model_from_fields(phantom().volume(), [phantom().forward_field(INHALE, phantom().grid.with_spacing(6.0))])
    breaths = [Breath(0.0), Breath(2.0), Breath(-0.2)]
    _, paths, errors = tracked_errors(phantom(), pair, phantom().cine(TIMES[:3], breaths, cine().grids), breaths)
    assert paths.ok.all()
    assert errors.mean(axis=1).max() < 1.5


def test_one_volume_moves_the_liver_and_leaves_the_wall():
    alone = generic_model(phantom().volume())
    _, _, errors = tracked_errors(phantom(), alone, phantom().cine([0.0], [INHALE], cine().grids), [INHALE])
    liver, wall = ([label.startswith(part) for label in phantom().landmarks.labels] for part in ("liver", "wall"))
    assert errors[0, liver].mean() < 0.3 * unmoved([INHALE])[0, liver].mean()
    assert errors[0, wall].mean() < 3
    assert "assumed" in alone.statement


def test_a_cine_of_another_contrast_is_tracked():
    other = Phantom(1, "t1").cine(TIMES[:10], BREATHS[:10], cine().grids)
    _, paths, errors = tracked_errors(phantom(), model(), other, BREATHS[:10])
    assert paths.ok.all()
    assert errors.mean() < 1


@pytest.mark.parametrize("plane", ["sagittal", "coronal"])
def test_a_shifted_patient_is_reported_as_setup_and_not_as_breathing(plane):
    today = phantom().with_setup((0, 10, 0))
    shifted = today.cine(TIMES[:6], BREATHS[:6], phantom().plane(plane, 2.5))
    result, _, errors = tracked_errors(today, model(), shifted, BREATHS[:6])
    np.testing.assert_allclose(setup_shift(result), (0, 10, 0), atol=1)
    np.testing.assert_allclose(result.depths(), [breath.depth for breath in BREATHS[:6]], atol=0.12)
    assert errors.mean() < 1


@with_and_without_model
def test_bad_frames_are_untrusted_and_tracking_recovers(patient):
    damaged, bad = spoilt(cine(), Phantom(2).image(cine().grids[0]).data, 10)
    marks = in_plane_marks(cine().grids[0])
    result = track(damaged, patient(), marks, horizons_ms=[300])
    now, ahead = result.trajectories(), result.trajectories(300)
    assert now.ok.tolist() == (~bad).tolist()
    assert np.isfinite([now.positions, ahead.positions]).all()
    assert now.radii95_mm[bad].min() > now.radii95_mm[~bad].mean()
    assert np.abs(now.positions - truth(phantom(), BREATHS, marks.points))[~bad, :, 1:].mean() < 0.7


def test_tracking_locks_on_after_a_stranger_in_the_first_frames():
    stranger = Phantom(2).image(cine().grids[0])
    late = Series([stranger, stranger, *cine().images[2:8]], TIMES[:8])
    _, paths, errors = tracked_errors(phantom(), model(), late, BREATHS[:8])
    assert not paths.ok[:2].any()
    assert paths.ok[3:].all()
    assert errors[3:].mean() < 1


@with_and_without_model
def test_cutting_the_cine_short_leaves_earlier_states_unchanged(patient):
    whole = track(cine(), patient(), horizons_ms=[400]).states
    short = track(Series(cine().images[:25], TIMES[:25]), patient(), horizons_ms=[400]).states
    for name in ("coefficients", "deviations", "factors", "setups", "ok"):
        np.testing.assert_array_equal(getattr(short, name), getattr(whole, name)[:25])


def test_a_forecast_beats_holding_still_and_can_be_added_afterwards():
    result = track(cine(), model(), phantom().landmarks, horizons_ms=[300])
    later = truth(phantom(), BREATHS[1:])
    ahead, held = (result.trajectories(horizon).positions[:-1] for horizon in (300, 0))
    assert np.abs(ahead - later)[15:].mean() < 0.6 * np.abs(held - later)[15:].mean()
    again = with_horizons(with_horizons(result, []), [300])
    np.testing.assert_allclose(again.states.coefficients, result.states.coefficients, atol=1e-4)


def test_without_a_model_motion_stays_in_the_plane():
    marks = in_plane_marks(cine().grids[0])
    result = track(cine(), None, marks)
    paths = result.trajectories()
    errors = np.linalg.norm((paths.positions - truth(phantom(), BREATHS, marks.points))[..., 1:], axis=-1)
    np.testing.assert_allclose(paths.positions[..., 0], np.tile(marks.points[:, 0], (len(TIMES), 1)), atol=1e-3)
    assert errors.mean() < 0.8
    assert (errors < paths.radii95_mm).mean() > 0.9
    assert np.corrcoef(result.depths(), [breath.depth for breath in BREATHS])[0, 1] > 0.97
    assert "in-plane only" in result.statement


def test_alternating_planes_without_a_model_give_all_three_directions():
    planes = [phantom().plane(name, 2.5) for name in ("sagittal", "coronal")]
    times = 0.15 * np.arange(16)
    breaths = [Breath(max(0.0, time - 0.15) / 2) for time in times]
    centre = phantom().tumour.centroid[None]
    paths = track(phantom().cine(times, breaths, planes), None, Landmarks(("tumour",), centre)).trajectories()
    np.testing.assert_allclose(paths.positions[-1], truth(phantom(), breaths, centre)[-1], atol=1.0)


def test_the_edge_of_an_ultrasound_cone_does_not_hold_tissue_back():
    grid = Grid.build((160, 160, 1))
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(160, 200)), 2.5) * 60 + 40
    cone = np.hypot(*(np.indices((160, 160)) - 80)) < 60
    frames = [Volume(np.where(cone, texture[:, 20 - n : 180 - n], 200)[None], grid) for n in range(7)]
    near_edge = Landmarks(("top",), np.array([[80.0, 30.0, 0.0]]))
    assert track(Series(frames, np.arange(7) / 10), None, near_edge).trajectories().positions[
        -1, 0, 0
    ] == pytest.approx(86, abs=0.4)


def test_a_cine_that_is_plainly_elsewhere_or_anothers_is_refused():
    image = cine().images[0]
    away = replace(image, grid=image.grid.cropped((0, 0, 200), image.grid.size))
    with pytest.raises(InputError, match=r"do not share coordinates.*`setup`"):
        track(Series([away]), model())

    known = replace(model(), reference=replace(model().reference, source=Source(patient="a", frame_of_reference="a")))
    for source, message in (
        (Source(patient="b"), "patient ID"),
        (Source(frame_of_reference="b"), "frame of reference"),
    ):
        with pytest.raises(InputError, match=message):
            track(Series([replace(image, source=source)]), known)
    assert track(Series([replace(image, source=Source())]), known).states.ok.all()


@with_and_without_model
def test_a_landmark_outside_the_image_is_refused_by_name(patient):
    with pytest.raises(InputError, match="'lost' lies outside"):
        track(cine(), patient(), Landmarks(("lost",), np.array([[0.0, 900.0, 0.0]])))


def test_an_inhale_can_be_the_reference():
    grid = phantom().grid.with_spacing(6.0)
    to_exhale = ForwardField(phantom().backward_field(INHALE, grid).vectors, grid)
    from_inhale = model_from_fields(phantom().volume(INHALE), [to_exhale])
    marks = Landmarks(phantom().landmarks.labels, phantom().move(phantom().landmarks.points, INHALE))
    breaths = [Breath(0.0), Breath(0.5), Breath(1.5)]
    result = track(phantom().cine(TIMES[:3], breaths, cine().grids), from_inhale, marks)
    np.testing.assert_allclose(result.depths(), (-1, -0.5, 0.5), atol=0.1)
    assert np.linalg.norm(result.trajectories().positions - truth(phantom(), breaths), axis=-1).mean() < 1


@with_and_without_model
def test_a_field_on_any_grid_is_the_whole_field_read_there(patient):
    result = track(Series(cine().images[:6], TIMES[:6]), patient())
    setup = np.eye(4)
    setup[:3] = np.column_stack([Rotation.from_rotvec((0.05, 0, 0.1)).as_matrix(), (4, -6, 2)])
    state, turned = replace(result.state(5), setup=setup), Rotation.from_rotvec((0.3, 0.2, 0)).as_matrix()
    for offset_mm in (0, 150, 900):
        grid = Grid.centred((9, 8, 7), 11.0, phantom().tumour.centroid + offset_mm, turned)
        whole = result.model.field(state).at(grid.points())
        np.testing.assert_allclose(result.model.field(state, grid).vectors, whole, atol=1e-3)
