from dataclasses import replace

import numpy as np
import pytest

from motionmodel.errors import InputError
from motionmodel.imaging import ForwardField, Series
from motionmodel.methods.baselines.pca_2d import LEARNING_S
from motionmodel.methods.baselines.regression import STEPS_S, RefittedForecast, boosted_perceptrons, linear_filter
from motionmodel.methods.baselines.step_forecast import StepForecast
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import model_from_fields
from motionmodel.phantom import EXHALE, INHALE, Breath, Phantom, breathing
from Testing.tracking.scenarios import true_model, truth


@pytest.fixture(scope="module")
def phantom():
    return Phantom(0, spacing_mm=4.0)


@pytest.fixture(scope="module")
def liver(phantom):
    return np.array([label.startswith("liver") for label in phantom.landmarks.labels])


@pytest.fixture(scope="module")
def pair(phantom):
    return model_from_fields(phantom.volume(), [phantom.forward_field(INHALE, phantom.grid.with_spacing(6.0))])


def tracked(phantom, model, breaths, method, planes=("sagittal",)):
    """The result, and the landmarks' tracked and true displacements (frames, landmarks, 3)."""
    cine = phantom.cine(0.25 * np.arange(len(breaths)), breaths, [phantom.plane(name, 3.0) for name in planes])
    result, start = track(cine, model, phantom.landmarks, method=method), phantom.landmarks.points
    return result, result.trajectories().positions - start, truth(phantom, breaths) - start


def size(vectors):
    return np.linalg.norm(vectors, axis=-1).mean(axis=-1)


def test_rigid_follows_the_liver_between_exhale_and_inhale_and_no_further(phantom, pair, liver):
    result, found, true = tracked(phantom, pair, [EXHALE, Breath(0.5), INHALE, Breath(1.5)], "rigid")
    assert (size((found - true)[:3, liver]) < 0.3 * size(true[2, liver])).all()
    assert size(found[3, liver]) <= size(found[2, liver])
    assert np.allclose(result.model.jacobian(result.state(2)).data, 1, atol=0.01)


@pytest.mark.parametrize("method", ["rigid", "pca"])
def test_a_model_whose_reference_is_the_inhale_is_tracked_back_to_exhale(phantom, liver, method):
    grid, start = phantom.grid.with_spacing(6.0), phantom.move(phantom.landmarks.points, INHALE)
    model = model_from_fields(
        phantom.volume(INHALE), [ForwardField(phantom.backward_field(INHALE, grid).vectors, grid)]
    )
    cine = phantom.cine([0.0], [EXHALE], phantom.plane("sagittal", 3.0))
    found = track(cine, model, replace(phantom.landmarks, points=start), method=method).trajectories().positions[0]
    assert size((found - phantom.landmarks.points)[liver]) < 0.3 * size((start - phantom.landmarks.points)[liver])


def test_pca_reads_a_breath_deeper_than_its_pair(phantom, pair, liver):
    result, found, true = tracked(phantom, pair, [EXHALE, Breath(0.5), Breath(1.4)], "pca")
    assert result.model.basis.rank == 1
    assert size((found - true)[:, liver]).max() < 2.0


def test_pca_of_a_4d_image_finds_the_hysteresis_that_a_pair_cannot(phantom, pair, liver):
    breaths = [Breath(0.5, 0.8), Breath(0.5, -0.8)]
    errors = [
        size(np.subtract(*tracked(phantom, model, breaths, "pca")[1:])[:, liver])
        for model in (true_model(phantom), pair)
    ]
    assert (errors[0] < 0.7 * errors[1]).all()


def test_extrapolation_needs_a_second_plane_for_the_third_axis(phantom, pair, liver):
    _, alone, true = tracked(phantom, pair, [INHALE] * 4, "extrapolation", ["coronal"])
    _, crossed, _ = tracked(phantom, pair, [INHALE] * 4, "extrapolation", ["coronal", "sagittal"])
    assert np.abs(alone[..., 1]).max() < 1e-3
    assert crossed[-1, liver, 1].mean() == pytest.approx(true[-1, liver, 1].mean(), rel=0.5)
    assert size((crossed - true)[-1, liver]) < 0.5 * size(true[-1, liver])


def test_extrapolation_refuses_parallel_slices(phantom, pair):
    planes = [phantom.plane("sagittal", 4.0, through=phantom.tumour.centroid + shift) for shift in (0, 10)]
    with pytest.raises(InputError, match="parallel slices"):
        track(phantom.cine([0, 1], [EXHALE] * 2, planes), pair, method="extrapolation")


@pytest.mark.parametrize(
    ("method", "planes"), [("pca", ["sagittal"]), ("pca-2d", ["sagittal"]), ("pca-2d", ["sagittal", "coronal"])]
)
def test_the_pca_baselines_forecast_better_than_holding_still(phantom, pair, method, planes):
    times, tumour = 0.25 * np.arange(130), phantom.tumour.centroid[None]
    breaths = breathing(times, irregularity=0.5)
    cine = phantom.cine(times, breaths, [phantom.plane(name, 4.0) for name in planes])
    marks = replace(phantom.landmarks, labels=("tumour",), points=tumour)
    result = track(cine, pair if method == "pca" else None, marks, horizons_ms=[500], method=method)
    paths, true, scored = result.trajectories(500), truth(phantom, breaths, tumour), times[:-2] > LEARNING_S + 2
    errors = size(paths.positions[:-2] - true[2:])[scored]
    assert errors.mean() < 0.6 * size(true[:-2] - true[2:])[scored].mean()
    assert (errors < paths.radii95_mm[:-2, 0][scored]).mean() > 0.85


def test_pca_2d_waits_out_a_breath_hold_before_it_learns(phantom):
    held = phantom.cine([0.0], [EXHALE], phantom.plane("sagittal", 4.0)).images * 40
    cine = Series([*held, phantom.image(held[0].grid, Breath(0.5))], 0.5 * np.arange(41))
    own, registered = (track(cine, method=method).states.coefficients[-1] for method in ("pca-2d", "default"))
    assert np.abs(own).max() > 4
    assert np.array_equal(own, registered)


@pytest.mark.parametrize("learn", [linear_filter, boosted_perceptrons])
def test_a_regression_learns_a_sine_wave_from_uneven_samples(learn):
    forecast, times = RefittedForecast(learn, 0.4), np.cumsum(np.random.default_rng(0).uniform(0.1, 0.2, 150))
    errors = [forecast.update(t, 5 * np.sin([1.5 * t]))[:, 0] - 5 * np.sin(1.5 * (t + STEPS_S)) for t in times]
    assert np.abs(errors[-30:]).max() < 0.4


def test_rounding_the_times_does_not_change_what_a_regression_learns():
    def forecasts(rounding_s):
        forecast, values = RefittedForecast(linear_filter, 0.4), np.random.default_rng(0).normal(size=(60, 1))
        return [forecast.update(number * (0.2 + rounding_s), value) for number, value in enumerate(values)]

    assert np.allclose(forecasts(-1e-7), forecasts(1e-7), atol=0.01)


def test_an_outlook_reads_between_its_steps_and_learns_how_wrong_it_is():
    outlook = StepForecast(np.array([0.5, 1.0]), np.array([8.0]))
    for time_s in 0.1 * np.arange(600):  # The signal rises by 2 a second, and is forecast to rise by 1.
        outlook.renew(time_s, np.array([2 * time_s]), 2 * time_s + np.array([[0.5], [1.0]]))
    values, deviations = outlook.at(time_s + 0.75)
    assert values == pytest.approx(2 * time_s + 0.75)
    assert deviations == pytest.approx(0.75, rel=0.2)
