import numpy as np
import pytest

from motionmodel.errors import InputError
from motionmodel.forecasting.forecaster import Forecaster
from motionmodel.phantom import breathing
from motionmodel.tracking.traces import forecast_trace

TIMES = np.arange(0, 70, 0.2)


def motion(times, channels=3, noise=0.0, **pattern):
    """Millimetres, mostly along one direction, with a loop."""
    rng = np.random.default_rng(channels)
    drivers = [(breath.depth, breath.hysteresis, breath.chest) for breath in breathing(times, 2, **pattern)]
    weights = rng.normal(size=(3, channels)) * [[10], [0.7], [0.7]]
    return drivers @ weights + noise * rng.normal(size=(len(times), channels))


def run(times, values, horizon_s=0.5, trusted=None, **options):
    forecaster = Forecaster([horizon_s], **options)
    trusted = np.ones(len(times), bool) if trusted is None else trusted
    forecasts = [forecaster.update(*sample) for sample in zip(times, values, trusted, strict=True)]
    return np.array([f.values[0] for f in forecasts]), np.array([f.deviations[0] for f in forecasts])


def against_holding(forecast, now, truth, rows):
    return np.abs(forecast - truth)[rows].mean() / np.abs(now - truth)[rows].mean()


@pytest.mark.parametrize(
    ("hertz", "horizon_s", "channels"), [(3, 1.0, 1), (5, 0.4, 3), (6, 0.5, 700), (10, 0.15, 6), (30, 0.5, 50)]
)
def test_it_beats_holding_keeps_the_amplitude_and_knows_its_error(hertz, horizon_s, channels):
    times = np.arange(0, 80, 1 / hertz)
    truth, late = motion(times + horizon_s, channels), times > 15
    forecast, deviations = run(times, motion(times, channels, noise=0.05), horizon_s)
    assert against_holding(forecast, motion(times, channels), truth, late) < 0.35
    assert forecast[late].std(axis=0).sum() / truth[late].std(axis=0).sum() == pytest.approx(1, abs=0.06)
    assert 0.91 < np.mean((np.abs(forecast - truth) <= 1.96 * deviations)[late]) < 0.99


def test_the_first_breaths_are_forecast_usefully_and_honestly():
    values, truth = motion(TIMES), motion(TIMES + 0.5)
    forecast, deviations = run(TIMES, values, amplitude=np.ptp(values, axis=0))
    assert against_holding(forecast, values, truth, TIMES < 8) < 0.7
    assert np.mean((np.abs(forecast - truth) <= 1.96 * deviations)[TIMES < 3]) > 0.9


def test_uneven_intervals_and_dropped_frames_are_read_from_the_timestamps():
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.choice([0.08, 0.13, 0.3], 450))
    times = times[(times < 30) | (times > 36)]
    values = motion(times)
    assert against_holding(run(times, values)[0], values, motion(times + 0.5), times > 15) < 0.3


def test_repeated_stamps_and_a_restarted_clock_do_no_harm():
    values = motion(TIMES)
    expected, _ = run(TIMES, values)
    twice = np.sort(np.append(np.arange(len(TIMES)), [100, 101, 200]))
    np.testing.assert_allclose(run(TIMES[twice], values[twice])[0], expected[twice], atol=0.05)
    np.testing.assert_allclose(run(1e6 + TIMES % 30, values)[0], expected, atol=0.05)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (-1e4, 0), (1, 5e3)])
def test_units_and_offsets_do_not_matter(scale, offset):
    values = motion(TIMES, noise=0.1)
    (expected, spread), (forecast, deviations) = run(TIMES, values), run(TIMES, values * scale + offset)
    np.testing.assert_allclose((forecast - offset) / scale, expected, atol=1e-4)
    np.testing.assert_allclose(deviations / abs(scale), spread, atol=1e-4)


def test_untrusted_samples_are_ignored_and_bridged():
    values, truth, lost = motion(TIMES), motion(TIMES + 0.5), (TIMES > 40) & (TIMES < 41.5)
    forecast, deviations = run(TIMES, np.where(lost[:, None], 999, values), trusted=~lost)
    np.testing.assert_array_equal(forecast, run(TIMES, np.where(lost[:, None], np.nan, values))[0])
    assert against_holding(forecast, values[lost.argmax() - 1], truth, lost) < 0.5
    assert deviations[lost].mean() > 3 * deviations[(TIMES > 30) & (TIMES < 40)].mean()
    assert against_holding(forecast, values, truth, (TIMES > 41.5) & (TIMES < 46)) < 0.35


def test_it_still_learns_when_every_third_sample_is_untrusted():
    values = motion(TIMES)
    forecast, _ = run(TIMES, values, trusted=np.arange(len(TIMES)) % 3 < 2)
    assert against_holding(forecast, values, motion(TIMES + 0.5), TIMES > 20) < 0.3


def test_a_long_loss_ends_at_rest_with_deviations_that_span_a_breath():
    values, end = motion(TIMES), TIMES > 50
    forecast, deviations = run(TIMES, values, trusted=TIMES < 25)
    assert np.ptp(forecast[end], axis=0).max() < 0.2
    assert np.mean((np.abs(forecast - values) <= 1.96 * deviations)[end]) > 0.9


@pytest.mark.parametrize("event", ["coughs_s", "holds_s", "deep_breaths_s", "jump"])
def test_it_stays_near_the_breath_through_an_event_and_recovers(event):
    values, truth = (
        motion(times) + 15 * (times[:, None] > 30.1) if event == "jump" else motion(times, **{event: [30]})
        for times in (TIMES, TIMES + 0.5)
    )
    forecast, _ = run(TIMES, values)
    assert np.abs(forecast - truth)[TIMES > 10].max() < 1.5 * np.abs(values - truth).max()
    assert against_holding(forecast, values, truth, TIMES > 52) < 0.3


def test_a_held_breath_is_forecast_to_stay():
    values = motion(TIMES, holds_s=[19], period_s=4, irregularity=0)
    assert np.abs(run(TIMES, values)[0] - values)[(TIMES > 25) & (TIMES < 31)].max() < 0.05 * np.ptp(values)


def test_no_horizon_and_no_motion_give_the_sample_itself():
    values = motion(TIMES)
    np.testing.assert_allclose(run(TIMES, values, horizon_s=0)[0], values, atol=1e-9)
    np.testing.assert_array_equal(run(TIMES, np.full(values.shape, 7.0))[0], 7)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.filterwarnings("error")
def test_any_samples_give_finite_forecasts_of_a_sensible_size(seed):
    rng, forecaster, time_s = np.random.default_rng(seed), Forecaster([0.1, 1.0]), 0.0
    # Lopsided odds give long runs of one kind, such as stillness, broken by another.
    steps_s = rng.choice([0.2, 0.03, 0.0, 1e-9, -0.1, -50.0, 1e7, np.nan], 200, p=rng.dirichlet([6] + [0.4] * 7))
    sizes = rng.choice([0, 1e-200, 1e-9, 1, 1e3, np.nan], (200, 2), p=rng.dirichlet([2] + [0.1] * 5))
    for step_s, values in zip(steps_s, sizes * rng.uniform(-1, 1, sizes.shape), strict=True):
        time_s += np.nan_to_num(step_s)
        forecast = forecaster.update(step_s if np.isnan(step_s) else time_s, values, rng.random() < 0.85)
        assert np.abs(forecast.values).max() <= 10 * np.nanmax(sizes)
        assert np.isfinite(forecast.deviations).all()


def test_the_first_motion_may_come_at_a_repeated_stamp():
    forecast, _ = run(np.append(TIMES[:30], TIMES[29]), np.eye(31)[:, -2:] * (0, 1))
    assert np.abs(forecast).max() < 5


@pytest.mark.parametrize("horizon_s", [-0.1, 1.2, np.nan])
def test_a_horizon_out_of_range_is_refused(horizon_s):
    with pytest.raises(InputError, match="0 to 1000 ms"):
        Forecaster([horizon_s])


def test_the_rounding_of_timestamps_does_not_matter():
    times = np.arange(750) / 25
    values = motion(times, noise=0.1)
    np.testing.assert_allclose(run(36_000.1 + times, values, 0.4)[0], run(times, values, 0.4)[0], atol=1e-5)


def test_deviations_have_narrowed_by_the_second_breath():
    values, early = motion(TIMES, noise=0.1), (TIMES > 4) & (TIMES < 8)
    forecast, deviations = run(TIMES, values)
    assert deviations[early].mean() < 2.5 * np.abs(forecast - motion(TIMES + 0.5))[early].mean()


def test_samples_that_do_not_fit_the_others_are_refused():
    with pytest.raises(InputError, match="1 values, but the first had 3"):
        run([0, 1], [[1, 2, 3], [4]])
    with pytest.raises(InputError, match="3 times, but 6 rows"):
        forecast_trace([0, 1, 2], np.arange(6), [0.4])
