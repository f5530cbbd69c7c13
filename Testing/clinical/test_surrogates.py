"""External breathing traces, in place of a cine and beside one."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from motionmodel.clinical.itv import itv
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.errors import InputError
from motionmodel.imaging import ForwardField, Landmarks
from motionmodel.io.results import read_result
from motionmodel.modelling.fitting import model_from_fields
from motionmodel.motion import Trajectories
from motionmodel.motion.provenance import BreathingTrace
from motionmodel.tracking.correspondence import follow_surrogate
from motionmodel.tracking.surrogate_signal import TraceOptions, read_signals
from motionmodel.tracking.trace_driven import drive
from Testing.clinical import rigid
from Testing.clinical.rigid import breath, down, rows, write_trace

TIMES = np.arange(0, 60, 0.1)
CENTRE = Landmarks(("Centre",), np.zeros((1, 3)))


def positions(path, horizon="0"):
    with path.open(encoding="utf-8") as file:
        table = [row for row in csv.DictReader(file) if row["horizon_ms"] == horizon]
    numbers = np.array([[row[name] for name in ("time_s", "l", "p", "s", "radius95_mm")] for row in table], float)
    return numbers[:, 0], numbers[:, 1:4], numbers[:, 4], {row["status"] for row in table}


def test_a_trace_takes_its_scale_from_that_of_the_scan_and_says_that_the_scan_was_shallow(cli, tmp_path):
    given, true = rigid.study(tmp_path), breath(TIMES, 28)
    scan = write_trace(tmp_path / "scan.csv", TIMES, 3 + 0.05 * breath(TIMES, 20, 4.4))
    today = write_trace(tmp_path / "today.csv", TIMES, 0.05 * true - 1)
    cli("track", today, *given, "--scan-trace", scan, "--horizon", 200, "--out", tmp_path / "result")
    times, places, radii, statuses = positions(tmp_path / "result" / "landmarks.csv")
    errors = np.linalg.norm(places - down(true), axis=1)
    assert (statuses, times.tolist()) == ({"inferred"}, pytest.approx(TIMES))
    assert errors.max() < 0.6 < radii.min()
    ahead = positions(tmp_path / "result" / "landmarks.csv", "200")[1]
    assert np.abs(ahead[200:-2, 2] + true[202:]).mean() < 0.7

    said = cli("report", tmp_path / "result", "--latency", 0, "--out", tmp_path / "r.html", "--export", tmp_path / "f")
    assert "not typical" in said
    assert rows(tmp_path / "f" / "typical.csv")["This trace"]["Usual breath (%)"] == pytest.approx(140, abs=2)
    assert rows(tmp_path / "f" / "outside.csv")["ITV 4D"]["Time outside (%)"] == pytest.approx(
        100 * np.mean(true > 21), abs=3
    )
    duty = rows(tmp_path / "f" / "windows.csv")["Amplitude 0 to 40%"]["Duty cycle (%)"]
    assert duty == pytest.approx(100 * np.mean(true < 0.4 * 28), abs=3)
    assert rows(tmp_path / "f" / "volumes.csv")["ITV trace"]["Extent S–I (mm)"] == pytest.approx(48, abs=1.2)


def test_without_the_scans_trace_there_is_a_duty_cycle_but_no_itv_margin_or_dose(cli, tmp_path):
    today = write_trace(tmp_path / "today.csv", TIMES, -7 * breath(TIMES + 1))
    said = cli("track", today, *rigid.study(tmp_path), "--out", tmp_path / "result")
    assert all(words in " ".join(said.split()) for words in ("scale is assumed", "taken to fall"))
    recipe = ("--systematic", 2, "--random", 2, "--fractions", 5, "--latency", 0)
    cli("report", tmp_path / "result", *recipe, "--out", tmp_path / "r.html", "--export", tmp_path / "f")
    written = {path.stem for path in (tmp_path / "f").glob("[!.]*")}
    assert written == {"motion", "drift", "gating", "windows", "beam-log", "phases", "registrations"}
    assert rows(tmp_path / "f" / "motion.csv")["GTV"]["Usual breath (mm)"] == pytest.approx(20, abs=0.5)
    duty = rows(tmp_path / "f" / "gating.csv")["Amplitude 0 to 30% (chosen)"]["Duty cycle (%)"]
    assert duty == pytest.approx(100 * np.mean(breath(TIMES + 1) < 6), abs=3)
    with pytest.raises(InputError, match="scale is assumed"):
        itv(TargetMotion.from_result(read_result(tmp_path / "result"), "GTV"))


def test_a_trace_drives_the_phases_loop_and_no_row_uses_a_later_sample():
    def loop(turns):
        return np.column_stack([0 * turns, 3 * np.sin(2 * np.pi * turns), 10 * (np.cos(2 * np.pi * turns) - 1)])

    nodes = rigid.BOX.with_spacing(12.0)
    fields = [
        ForwardField(np.tile(s, (*nodes.shape, 1)).astype(np.float32), nodes) for s in loop(np.arange(1, 10) / 10)
    ]
    model, true = model_from_fields(rigid.image(rigid.BOX), fields), loop(TIMES / 4)
    whole, part = (
        replace(drive(model, BreathingTrace(TIMES[:count], -true[:count, 2])), landmarks=CENTRE)
        .trajectories()
        .positions[:, 0]
        for count in (600, 130)
    )
    assert np.linalg.norm(whole - true, axis=1)[100:].mean() < 0.5
    np.testing.assert_allclose(part, whole[:130], atol=1e-4)


def test_a_surrogate_carries_the_target_on_after_the_cine_with_its_hysteresis(cli, tmp_path):
    frames = np.arange(0, 16, 0.25)

    def true(times):
        return down(breath(times - 0.25, 14)) + np.outer(breath(times - 0.6, 4), (0, -1, 0))

    given = rigid.study(tmp_path, frames, true(frames))
    trace = write_trace(tmp_path / "rpm.csv", TIMES + 100, breath(TIMES, 0.8))
    options = ("--surrogate", trace, "--horizon", 300, "--out", tmp_path / "result")
    assert "--surrogate-offset" in cli("track", tmp_path / "cine.seq.nrrd", *given, *options, status=2)
    cli("track", tmp_path / "cine.seq.nrrd", *given, *options, "--surrogate-offset", -100)
    times, places, radii, statuses = positions(tmp_path / "result" / "surrogate.csv")
    errors, later = np.linalg.norm(places - true(times), axis=1), times > 17
    assert (len(times), statuses) == (len(TIMES), {"inferred"})
    assert errors[later].mean() < 0.7
    assert np.mean(errors <= radii) > 0.95
    assert radii[-50:].min() > radii[170:220].max()
    assert len(positions(tmp_path / "result" / "surrogate.csv", "300")[0]) == len(TIMES)
    summary = json.loads((tmp_path / "result" / "summary.json").read_text())["surrogate"]["GTV"]
    assert summary["lag_ms"] == pytest.approx(270, abs=30)
    cli("report", tmp_path / "result", "--out", tmp_path / "r.html", "--export", tmp_path / "f")
    assert rows(tmp_path / "f" / "correspondence.csv")["GTV"]["Correlation"] == pytest.approx(
        summary["correlation"], abs=0.01
    )


def test_the_correspondence_uses_only_earlier_frames_and_samples_in_any_unit():
    rng, frames = np.random.default_rng(0), np.arange(0.03, 40, 0.25)
    places = down(breath(frames - 0.2))[:, None] + rng.normal(0, 0.3, (len(frames), 1, 3))

    def followed(until_s, unit):
        seen, kept = frames <= until_s, TIMES[until_s >= TIMES]
        paths = Trajectories(
            ("",), frames[seen], 0.0, places[seen], np.ones((seen.sum(), 1)), np.ones(seen.sum(), bool)
        )
        return follow_surrogate(paths, BreathingTrace(kept, unit * breath(kept)))

    whole, part = followed(60, 1e-3), followed(20, -4e3)
    np.testing.assert_allclose(part.positions, whole.positions[: len(part.times_s)], atol=1e-3)
    assert whole.status[:2, 0].tolist() == ["lost", "inferred"]


def test_the_column_of_breathing_is_found_among_others(tmp_path):
    columns = np.column_stack([TIMES % 3.9 * 90, breath(TIMES), TIMES > 9])
    path = write_trace(tmp_path / "t.csv", TIMES, columns, "Time (s),Phase,Block height,TTL")
    np.testing.assert_allclose(read_signals([path])[0][0].levels, breath(TIMES), atol=1e-5)
    np.testing.assert_allclose(
        read_signals([path], TraceOptions("block HEIGHT", "down"))[0][0].levels, -breath(TIMES), atol=1e-5
    )


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (breath(TIMES), (), "--model"),
        (0 * TIMES, ("--model", "model"), "shows no breathing"),
        (TIMES, ("--model", "model"), "no whole breath"),
        (breath(TIMES), ("--model", "model", "--surrogate", "t.csv"), "--surrogate out"),
        (breath(TIMES), ("--model", "model", "--inhale", "left"), "up or down"),
    ],
)
def test_a_trace_that_cannot_drive_a_model_is_refused(cli, tmp_path, monkeypatch, values, options, cause):
    monkeypatch.chdir(tmp_path)
    rigid.study(tmp_path)
    assert cause in cli("track", write_trace(tmp_path / "t.csv", TIMES, values), *options, "--out", "out", status=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("size_mm", [8, 13, 20, 27])
def test_the_phases_of_a_rigid_motion_keep_their_true_depths(size_mm):
    depths_mm = tuple(breath(np.arange(10) + 5, size_mm, 10))
    model = rigid.model(depths_mm)
    assert model.prior.depth(model.phases) == pytest.approx(np.divide(depths_mm, size_mm), abs=0.01)
