from dataclasses import replace

import numpy as np
import pytest

from motionmodel.errors import InputError
from motionmodel.imaging import Series, Volume
from motionmodel.lessons.patient import scanner
from motionmodel.live.feed import Feed, Timing
from motionmodel.methods.cine import track
from motionmodel.phantom import breathing
from Testing.live import rig

START_S = 1.8e9


def answers(feed, cine, age_s=0.0):
    stamps = START_S + cine.times_s
    return [feed.answer(feed.follow(*each), each[1], each[1] + age_s) for each in zip(cine.images, stamps, strict=True)]


def test_the_horizon_is_the_frames_age_plus_the_latency():
    patient, times = scanner().patient, 0.1 * np.arange(200)  # A forecast lags until it has seen a few breaths.
    breaths = breathing(times, period_s=3.0)
    given = answers(Feed(rig.request(), Timing(latency_ms=150)), patient.cine(times, breaths, scanner().plane), 0.15)
    assert given[-1].horizon_ms == pytest.approx(300, abs=0.01)
    true = np.array([patient.move(patient.tumour.centroid, breath) for breath in breaths[160:]])
    found = np.array([answer.positions[2] for answer in given[160:195]])
    errors = [np.linalg.norm(found - true[k : k + len(found)], axis=1).mean() for k in range(6)]
    assert np.argmin(errors) == 3
    assert errors[3] < 1.0


def test_a_fixed_horizon_and_the_latency_give_what_track_forecasts():
    cine, request = rig.first(40), rig.request()
    given = answers(Feed(request, Timing(latency_ms=100, horizon_ms=150)), cine, age_s=0.05)
    tracked = track(cine, request.model, request.landmarks, request.rois, [250]).trajectories(250)
    assert np.array([answer.positions for answer in given]) == pytest.approx(tracked.positions, abs=0.01)


def test_without_a_model_a_feed_that_starts_at_inhale_is_measured_from_the_recording():
    inhale = int(np.argmax([breath.depth for breath in rig.breaths()[:30]]))
    feed = Feed(replace(rig.request(), cine=rig.first(1), model=None), Timing(horizon_ms=0))
    (answer,) = answers(feed, Series([rig.cine().images[inhale]], np.zeros(1)))
    assert np.linalg.norm(rig.truth(inhale)[2] - rig.truth(0)[2]) > 10
    assert answer.positions[2, 1:] == pytest.approx(rig.truth(inhale)[2, 1:], abs=1.0)
    assert "in-plane only" in answer.statement
    with pytest.raises(InputError, match="not in a plane that was drawn on"):
        feed.follow(scanner().patient.image(scanner().patient.plane("coronal")), START_S + 1)


def test_late_untrusted_frozen_and_out_of_order_frames_give_no_position():
    feed, image = Feed(rig.request(), Timing()), rig.cine().images[0]
    update = feed.follow(image, START_S)
    assert feed.answer(update, START_S, START_S + 0.4).valid
    for stamp, age, problem in ((START_S, 0.6, "stale"), (START_S, -0.1, "future"), (0, START_S, "no timestamp")):
        answer = feed.answer(update, stamp, stamp + age)
        assert problem in answer.problem
        assert not len(answer.positions)
    with pytest.raises(InputError, match="no newer"):
        feed.follow(rig.cine().images[1], START_S - 0.1)
    feed.follow(image, START_S + 0.3)
    with pytest.raises(InputError, match="frozen"):
        feed.follow(image, START_S + 0.6)
    upside_down = feed.follow(Volume(image.data[:, ::-1], image.grid), START_S + 0.7)
    assert feed.answer(upside_down, START_S + 0.7, START_S + 0.7).problem.startswith("untrusted")
    with pytest.raises(InputError, match="outside the model"):
        feed.follow(Volume(image.data + 1, image.grid.cropped((0, 0, 200), image.grid.size)), START_S + 0.8)


def test_a_frame_too_old_to_forecast_for_is_stale():
    assert not Timing(latency_ms=800).problem(START_S, START_S + 0.15)
    assert Timing(latency_ms=800).problem(START_S, START_S + 0.25).startswith("stale")
