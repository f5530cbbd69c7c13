from dataclasses import replace

import numpy as np
import pytest

from motionmodel.imaging import ForwardField, Series
from motionmodel.io.images import read_series
from motionmodel.matching.agreement import Agreement
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import model_from_fields
from motionmodel.phantom import INHALE
from motionmodel.tracking.verdict import Verdict
from Testing.tracking.scenarios import tracked_errors
from Testing.tracking.studies import BREATHS, TIMES, cine, model, phantom


def pair_model(change):
    field = phantom().forward_field(INHALE, phantom().grid.with_spacing(6.0))
    return model_from_fields(phantom().volume(), [ForwardField(change(field.vectors).astype(np.float32), field.grid)])


def radius_at_inhale(patient):
    """The part that the model expects of itself, and the whole radius."""
    result, deepest = track(cine(), patient, phantom().landmarks), np.argmax([breath.depth for breath in BREATHS])
    own = replace(result, states=replace(result.states, local=None))
    return np.array([np.median(each.trajectories().radii95_mm[deepest]) for each in (own, result)])


def test_radii_grow_with_a_rough_registration_and_with_a_patient_who_breathes_another_way():
    right = pair_model(lambda vectors: vectors)
    rough = pair_model(lambda vectors: vectors + np.random.default_rng(0).normal(0, 0.6, vectors.shape))
    skewed = pair_model(lambda vectors: vectors + vectors[..., 2:] * (0, -0.4, 0))
    least = radius_at_inhale(right)
    assert all(radius_at_inhale(replace(right, unexplained=rough.unexplained)) > (1.5, 1.1) * least)
    assert all(radius_at_inhale(replace(skewed, unexplained=right.unexplained)) > (1.5, 1.1) * least)


def test_sliding_is_found_at_the_body_wall_and_not_inside_the_liver():
    sliding, marks = model().sliding, phantom().landmarks
    liver = marks.points[[label.startswith("liver") for label in marks.labels]]
    assert np.median(sliding.sample(liver)) < 0.2 < 0.35 < sliding.data.max()


def test_less_is_expected_of_a_deeper_breath_but_a_stranger_still_fails():
    verdict = Verdict()
    assert all(verdict.judge(Agreement(0.95, 0.0, depth=0.1)) for _ in range(10))
    assert not verdict.would_trust(Agreement(0.65, 0.1, depth=0.1))
    assert verdict.would_trust(Agreement(0.65, 0.1, depth=1.2))
    assert not verdict.would_trust(Agreement(0.5, 0.1, depth=3.0))


@pytest.mark.parametrize("shift_mm", [(2, 0, 0), (0, 0, 2)], ids=["through the plane", "along the breath"])
def test_a_shift_too_small_to_be_a_setup_stays_within_the_radii(shift_mm):
    today = phantom().with_setup(shift_mm)
    shifted = today.cine(TIMES[:16], BREATHS[:16], cine().grids)
    _, paths, errors = tracked_errors(today, pair_model(lambda vectors: vectors), shifted, BREATHS[:16])
    assert (errors < paths.radii95_mm)[4:].mean() > 0.92
    assert errors[4:].mean() < 0.8


def test_another_patient_straight_after_the_first_frame_is_not_trusted(data):
    own, other = (read_series(data / f"liver-cine/{name}.seq.nrrd").images for name in ("deep", "irregular"))
    frames = [own[0], *(replace(own[0], data=image.data) for image in other[:6]), own[1]]
    assert track(Series(frames, TIMES[:8])).states.ok.tolist() == [True, *[False] * 6, True]
