"""What every method in the table promises. A new row is tested without any change here."""

import csv
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from motionmodel.imaging import Grid, Series, Volume, apply_affine
from motionmodel.io.annotations import write_landmarks
from motionmodel.io.images import write_series
from motionmodel.io.models import write_model
from motionmodel.io.results import read_result
from motionmodel.methods.baselines.pca_2d import LEARNING_S
from motionmodel.methods.cine import track
from motionmodel.methods.table import METHODS
from motionmodel.modelling.fitting import model_from_fields
from motionmodel.networks import base
from motionmodel.networks.catalogue import NETWORKS
from motionmodel.phantom import INHALE, Phantom, breathing
from Testing.tracking.scenarios import truth

COLUMNS = ["frame", "time_s", "horizon_ms", "label", "l", "p", "s", "radius95_mm", "ok"]
HORIZON_MS = 400
CASES = [
    (name, with_model)
    for name, method in METHODS.items()
    for with_model in {"optional": (True, False), "none": (False,)}.get(method.model, (True,))
]


@cache
def patient(contrast):
    """A phantom, its pair model, and a cine on a plane that is turned about all three axes."""
    phantom = Phantom(0, contrast, spacing_mm=4.0)
    grid = Grid.centred((56,) * 3, 4.0, phantom.tumour.centroid) if contrast == "ultrasound" else phantom.grid
    model = model_from_fields(phantom.volume(grid=grid), [phantom.forward_field(INHALE, grid.with_spacing(6.0))])
    axes = Rotation.from_rotvec((12, -9, 20), degrees=True).as_matrix() @ phantom.plane("sagittal").direction
    plane = Grid.centred((70, 64, 1), (3.2, 3.6, 6.0), phantom.tumour.centroid, axes)
    times = np.arange(0, LEARNING_S + 4, 0.4)
    breaths = breathing(times, period_s=4.0, irregularity=0.5)
    return phantom, model, phantom.cine(times, breaths, plane), breaths


class Case:
    """One method on that cine: all of it if the method learns as it goes, and one breath for a network."""

    def __init__(self, name, with_model, folder):
        self.name, self.method = name, METHODS[name]
        self.phantom, model, cine, breaths = patient("ultrasound" if name == "ultrasound" else "mri")
        count = 10 if self.method.weights else len(cine)
        self.cine, self.model = Series(cine.images[:count], cine.times_s[:count]), model if with_model else None
        plane = cine.grids[0]
        points = plane.to_world([(30, 32, 0), (35, 32, 0), (38, 38, 0)])
        self.landmarks = replace(self.phantom.landmarks, labels=("a", "b", "c"), points=points)
        self.true = truth(self.phantom, breaths[:count], points)
        self.trained, self.weights = not self.method.weights or NETWORKS[name].shipped, None
        if not self.trained:
            torch.manual_seed(0)
            self.weights = folder / "untrained.safetensors"
            base.save(base.build(name), self.weights)
        self.result = self.track(self.cine)

    def track(self, cine, landmarks=None, setup=None):
        marks = landmarks or self.landmarks
        return track(cine, self.model, marks, (), [HORIZON_MS], setup=setup, method=self.name, weights=self.weights)


def positions(result):
    """(horizons, frames, landmarks, 3)"""
    return np.array([result.trajectories(horizon).positions for horizon in (0, HORIZON_MS)])


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case[0] + ("" if case[1] else "-alone"))
def case(request, tmp_path_factory):
    return Case(*request.param, tmp_path_factory.mktemp("weights"))


def test_no_row_depends_on_a_later_frame_and_a_blank_frame_is_flagged(case):
    kept, last = len(case.cine) - 3, case.cine.images[-1]
    other_end = [replace(last, data=np.zeros_like(last.data)), case.cine.images[0]]
    changed = case.track(Series([*case.cine.images[:kept], *other_end], case.cine.times_s[:-1]))
    assert np.allclose(positions(changed)[:, :kept], positions(case.result)[:, :kept], atol=1e-4)
    assert np.array_equal(changed.states.deviations[:kept], case.result.states.deviations[:kept])
    assert np.isfinite(positions(changed)).all()
    assert not changed.states.ok[kept]


def test_the_command_writes_the_same_columns_and_a_result_that_reopens(case, cli, tmp_path):
    write_series(tmp_path / "cine.seq.nrrd", Series(case.cine.images[:3], case.cine.times_s[:3]))
    write_landmarks(tmp_path / "marks.mrk.json", case.landmarks)
    options = ["--landmarks", tmp_path / "marks.mrk.json", "--horizon", HORIZON_MS, "--out", tmp_path / "out"]
    if case.model:
        write_model(tmp_path / "model", case.model)
        options += ["--model", tmp_path / "model"]
    if case.weights:
        options += ["--weights", case.weights]
    cli("track", tmp_path / "cine.seq.nrrd", "--method", case.name, *options)

    header, *rows = csv.reader((tmp_path / "out/landmarks.csv").read_text().splitlines())
    assert header[: len(COLUMNS)] == COLUMNS
    numbers = np.array([row[:3] + row[4:9] for row in rows], float).reshape(3, 2, 3, -1)
    assert (numbers[..., 2] == [[0], [HORIZON_MS]]).all()
    assert np.allclose(numbers[..., 3:6].swapaxes(0, 1), positions(case.result)[:, :3], atol=0.05)
    assert ((numbers[..., 6] > 0) & (numbers[..., 6] < 100)).all()
    reopened = read_result(tmp_path / "out")
    assert (reopened.method, reopened.statement) == (case.name, case.result.statement)
    assert np.allclose(positions(reopened), positions(case.result)[:, :3], atol=0.05)


def test_turning_the_room_and_storing_frames_left_handed_changes_only_the_coordinates(case):
    turn = np.eye(4)
    turn[:3] = np.column_stack([Rotation.from_rotvec((-10, 14, 25), degrees=True).as_matrix(), (30, -20, 50)])
    plane = case.cine.grids[0].transformed(turn)
    stored = Grid.centred(
        np.array(plane.size)[[1, 0, 2]], plane.spacing[[1, 0, 2]], plane.centre, plane.direction[:, [1, 0, 2]]
    )
    cine = Series(
        [Volume(image.data.swapaxes(1, 2), stored, image.source) for image in case.cine.images], case.cine.times_s
    )
    if case.model:
        turned = case.track(cine, setup=turn)
    else:
        turned = case.track(cine, replace(case.landmarks, points=apply_affine(turn, case.landmarks.points)))
    assert np.linalg.norm(positions(turned) - apply_affine(turn, positions(case.result)), axis=-1).mean() < 0.3


def test_points_follow_the_truth_on_an_oblique_plane_and_agree_with_the_field(case):
    (now, ahead), result = positions(case.result), case.result
    deepest = np.linalg.norm(case.true - case.true[0], axis=-1).mean(axis=1).argmax()
    assert np.allclose(result.model.field(result.state(deepest)).map(now[deepest]), case.landmarks.points, atol=0.5)
    if case.trained:
        unmoved = np.linalg.norm(case.true - case.landmarks.points, axis=-1).mean()
        assert np.linalg.norm(now - case.true, axis=-1).mean() < 0.6 * unmoved
        assert np.linalg.norm(ahead[:-1] - case.true[1:], axis=-1).mean() < 0.8 * unmoved
