import numpy as np
import pytest

from motionmodel.imaging import Landmarks
from motionmodel.methods.cine import track
from motionmodel.motion.arrays import pack_result, unpack_result
from motionmodel.motion.correction import Correction, corrected
from Testing.tracking.scenarios import correction_trial
from Testing.tracking.studies import BREATHS, cine, phantom


@pytest.fixture(scope="module")
def trial():
    return correction_trial(phantom(), cine(), BREATHS)


def test_three_corrections_help_other_landmarks_in_other_frames(trial):
    assert trial.error(corrected(trial.result, trial.corrections)) < 0.7 * trial.error(trial.result)


def test_a_corrected_landmark_stays_where_it_was_put_and_survives_storage(trial):
    after = unpack_result(*pack_result(corrected(trial.result, trial.corrections)), "stored").trajectories()
    for correction in trial.corrections:
        assert np.linalg.norm(after.positions[correction.frame] - correction.position, axis=1).min() < 0.7


def test_the_personalised_model_tracks_better_than_the_original(trial):
    again = track(cine(), corrected(trial.result, trial.corrections).model, phantom().landmarks)
    assert trial.error(again) < 0.7 * trial.error(trial.result)


def test_a_cine_alone_is_corrected_within_its_plane():
    centre, frame = phantom().tumour.centroid, int(np.argmax([breath.depth for breath in BREATHS]))
    result = track(cine(), None, Landmarks(("tumour",), centre[None]), horizons_ms=[300])
    before = result.trajectories().positions[:, 0]
    after = corrected(result, [Correction(frame, centre, before[frame] + (2, 0, -4))]).trajectories().positions[:, 0]
    np.testing.assert_allclose(after[frame] - before[frame], (0, 0, -4), atol=0.7)
    np.testing.assert_allclose(after[0], before[0], atol=0.3)


def test_a_correction_in_the_cines_plane_does_not_drag_the_rest_of_the_patient(trial):
    frame, plane = trial.corrections[0].frame, cine().grids[0]
    before = trial.result.trajectories().positions[frame]
    nearest = np.abs((before - plane.origin) @ plane.normal).argmin()
    dragged = Correction(frame, phantom().landmarks.points[nearest], before[nearest] + (0, 6, 0))
    moved = np.linalg.norm(corrected(trial.result, [dragged]).trajectories().positions[frame] - before, axis=1)
    assert moved[nearest] == pytest.approx(6, abs=0.7)
    assert moved[np.linalg.norm(before - before[nearest], axis=1) > 35].max() < 0.5


def test_a_correction_leaves_a_neighbour_that_the_image_measured():
    tumour, frame = phantom().tumour, int(np.argmax([breath.depth for breath in BREATHS]))
    beside = np.add(tumour.centroid, (0, 22, 0))
    result = track(cine(), None, Landmarks(("beside",), beside[None]), [tumour], horizons_ms=[300])
    before = result.trajectories()
    after = corrected(result, [Correction(frame, beside, before.positions[frame, 0] + (0, 0, -6))]).trajectories()
    assert before.status[frame, 1] == "measured"
    np.testing.assert_allclose(after.positions[frame] - before.positions[frame], [(0, 0, -6), (0, 0, 0)], atol=0.7)
    np.testing.assert_allclose(after.positions[frame, 1], before.positions[frame, 1], atol=0.05)
