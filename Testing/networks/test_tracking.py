"""The shipped weights at work. The contract of all methods covers causality, columns and oblique planes."""

import json

import numpy as np
import pytest

from motionmodel.errors import InputError
from motionmodel.forecasting.horizons import with_horizons
from motionmodel.imaging import Frame, Series
from motionmodel.io.annotations import read_landmarks
from motionmodel.io.images import read_field, read_series, write_series, write_volume
from motionmodel.io.models import read_arrays, read_model, write_arrays, write_model
from motionmodel.methods.cine import track
from motionmodel.methods.table import TrackingInputs, make_estimator
from motionmodel.modelling.fitting import fit, model_from_fields
from motionmodel.networks.catalogue import NETWORKS, read_weights, weights_file
from motionmodel.phantom import INHALE, Phantom, breathing
from motionmodel.training.recipe import TrainingRecipe, recipe_for
from Testing.tracking.scenarios import spoilt, truth

TIMES = 0.225 * np.arange(32)
BREATHS = breathing(TIMES, 4)


@pytest.fixture(scope="module")
def phantom():
    return Phantom(0, spacing_mm=5.0)


@pytest.fixture(scope="module")
def model(phantom):
    return fit([Series([phantom.volume()])])


@pytest.fixture(scope="module")
def cine(phantom):
    return phantom.cine(TIMES, BREATHS, phantom.plane("sagittal", 4.0))


@pytest.fixture(scope="module")
def result(phantom, model, cine):
    return track(cine, model, phantom.landmarks, (), [450], method="cvae")


@pytest.fixture(scope="module")
def files(tmp_path_factory, phantom, model, cine):
    folder = tmp_path_factory.mktemp("patient")
    write_model(folder / "model", model)
    write_series(folder / "cine.seq.nrrd", Series(cine.images[:2], TIMES[:2]))
    write_volume(folder / "exhale.nrrd", model.reference)
    write_volume(folder / "inhale.nrrd", phantom.volume(INHALE))
    return folder


def error(positions, true):
    return np.linalg.norm(positions - true, axis=-1).mean()


def test_shipped_weights_are_small_and_were_made_from_phantoms_by_the_recipes_in_the_catalogue():
    names = [name for name, entry in NETWORKS.items() if entry.shipped]
    sizes = [weights_file(name).stat().st_size for name in names]
    assert (max(sizes) < 5e6, sum(sizes) < 30e6) == (True, True)
    for name in names:
        record = read_weights(weights_file(name))[1]["training"]
        recipe = TrainingRecipe(**record["recipe"] | {"start": ""})
        assert (record["data"], recipe) == ("phantoms", recipe_for(name)), name


def test_the_cvae_removes_most_of_the_error_and_its_own_forecast_beats_holding(phantom, result):
    true = truth(phantom, BREATHS)
    now, ahead = (result.trajectories(horizon).positions for horizon in (0, 450))
    assert error(now, true) < 0.4 * error(phantom.landmarks.points, true)
    assert error(ahead[4:-2], true[6:]) < 0.7 * error(now[4:-2], true[6:])
    assert np.array_equal(with_horizons(result, [450]).states.coefficients, result.states.coefficients)
    assert "assumed" in result.statement
    assert "measured" not in result.statement


def test_on_one_volume_the_networks_prior_beats_the_generic_one(phantom, model, cine):
    corrected, default = (
        error(track(cine, model, phantom.landmarks, **method).trajectories().positions, truth(phantom, BREATHS))
        for method in ({"method": "cvae", "correct": True}, {})
    )
    assert corrected < min(2, default)


def test_the_correction_lowers_the_error_given_a_pair(phantom, cine, result):
    model = model_from_fields(phantom.volume(), [phantom.forward_field(INHALE, phantom.grid.with_spacing(8.0))])
    corrected, true = track(cine, model, phantom.landmarks, method="cvae", correct=True), truth(phantom, BREATHS)
    assert error(corrected.trajectories().positions, true) < min(2, error(result.trajectories().positions, true))
    assert corrected.statement == model.statement


def test_a_stored_state_is_the_networks_own_field(model, cine):
    estimator = make_estimator(TrackingInputs(cine, model, method="autoencoder"))
    for frame in list(cine.frames())[:12]:
        stored = estimator.model.own_field(estimator.estimate(frame).coefficients).vectors
        assert error(stored, estimator.fields[0].movedim(0, -1).numpy()) < 0.1


def forecasts(cine, times_s, model, phantom):
    paths = track(Series(cine.images[:10], times_s), model, phantom.landmarks, (), [400], method="cvae").trajectories(
        400
    )
    return np.dstack([paths.positions, paths.radii95_mm])


def test_rounding_the_times_changes_no_forecast_though_a_step_falls_midway_between_frames(phantom, model, cine):
    times, rounding = 0.3 * np.arange(10), 1e-6 * np.arange(10)
    early, late = (forecasts(cine, times + sign * rounding, model, phantom) for sign in (-1, 1))
    assert np.abs(early - late).max() < 0.01


def test_frames_from_before_a_clock_restarted_are_forgotten(model, cine):
    used, fresh = (make_estimator(TrackingInputs(cine, model, method="cvae")) for _ in range(2))
    for frame in list(cine.frames())[:5]:
        used.estimate(frame)
    for number in range(2):
        frame = Frame(cine.images[9 + number], 0.2 + 0.5 * number)
        assert np.array_equal(used.estimate(frame).coefficients, fresh.estimate(frame).coefficients)


def test_spoilt_frames_are_not_trusted_and_the_others_are(model, cine):
    stranger = Phantom(1).image(cine.grids[0]).data
    bad_cine, bad = spoilt(cine, stranger, 4)
    ok = track(bad_cine, model, method="cvae").states.ok
    assert not ok[bad].any()
    assert ok[~bad].all()


@pytest.mark.parametrize("name", ["autoencoder", "cvae"])
def test_one_real_slice_removes_seven_tenths_of_the_livers_error_and_the_exhales_own_leaves_it_still(name, data):
    subject = data / "liver-mri/subject23"
    model, marks = fit([read_series(subject / "exhale.nrrd")]), read_landmarks(subject / "exhale.mrk.json")
    slices = [read_series(subject / f"{phase}-sagittal.nrrd").images[0] for phase in ("inhale1", "exhale")]
    inhale, exhale = track(Series(slices, np.array([0, 60.0])), model, marks, method=name).trajectories().positions
    liver, true = np.char.startswith(marks.labels, "liver"), read_landmarks(subject / "inhale1.mrk.json").points
    assert error(inhale[liver], true[liver]) < 0.3 * error(marks.points[liver], true[liver])
    assert error(exhale[liver], marks.points[liver]) < 3


def test_an_axial_cine_is_refused(phantom, model):
    with pytest.raises(InputError, match="axial"):
        track(Series([phantom.image(phantom.plane("axial", 5.0))]), model, method="cvae")


def test_wrong_weights_and_missing_inputs_get_a_message(files, cli, tmp_path):
    arrays, description = read_arrays(weights_file("cvae"), "weights")
    write_arrays(tmp_path / "part", dict(list(arrays.items())[1:]), description)
    write_arrays(tmp_path / "nan", arrays | {"posterior.bias": arrays["posterior.bias"] * np.nan}, description)
    (tmp_path / "cut").write_bytes(weights_file("cvae").read_bytes()[:100_000])
    command = ("track", files / "cine.seq.nrrd", "--out", tmp_path / "out", "--method", "cvae")
    for weights, message in (
        (weights_file("autoencoder"), "weights for 'autoencoder', not 'cvae'"),
        (files / "model", "is a model, not weights"),
        (tmp_path / "cut", "damaged"),
        (tmp_path / "part", "does not hold the network"),
        (tmp_path / "nan", "not numbers"),
    ):
        assert message in cli(*command, "--model", files / "model", "--weights", weights, status=2)
    assert "needs a 3D model" in cli(*command, status=2)
    assert "Choose from default" in cli(*command[:-1], "best", status=2)
    assert not (tmp_path / "out").exists()


def test_the_summary_says_which_method_ran_and_that_its_motion_is_assumed(files, cli, result, tmp_path):
    cli("track", files / "cine.seq.nrrd", "--model", files / "model", "--method", "CVAE", "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["method"], summary["image_corrected"]) == ("cvae", False)
    assert summary["measured_and_assumed"] == result.statement


def test_fit_with_a_prior_learns_from_one_volume_how_this_patient_would_breathe(phantom, files, cli, tmp_path):
    cli("fit", files / "exhale.nrrd", "--prior", "cvae", "--out", tmp_path / "model")
    model, points = read_model(tmp_path / "model"), phantom.landmarks.points
    true = phantom.move(points, INHALE)
    assert model.evidence == "volume"
    assert error(model.own_field(model.prior.at(1.0)).unmap(points), true) < 0.4 * error(points, true)
    both = ("fit", files / "exhale.nrrd", files / "inhale.nrrd", "--prior", "cvae", "--out", tmp_path / "pair")
    assert "one volume" in cli(*both, status=2)


def test_register_with_the_network_finds_the_breath_in_either_direction(phantom, files, cli, tmp_path):
    ends = {"exhale": phantom.landmarks.points, "inhale": phantom.move(phantom.landmarks.points, INHALE)}
    for first, second in (ends, reversed(ends)):
        images = (files / f"{first}.nrrd", files / f"{second}.nrrd")
        cli("register", *images, "--method", "network", "--out", tmp_path / "field.nrrd")
        assert error(read_field(tmp_path / "field.nrrd").map(ends[first]), ends[second]) < 0.4 * error(*ends.values())
