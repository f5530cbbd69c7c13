from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from motionmodel.clinical.itv import escape, itv, occupancy_volume
from motionmodel.clinical.phase_quality import seams
from motionmodel.clinical.phases import PhaseReview, Phases
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Roi, Volume
from motionmodel.imaging.shapes import Shape
from motionmodel.phantom import Breath, cycle
from Testing.clinical import cases
from Testing.clinical.cases import PHASES, ball, patient, sine


def assert_is_the_true_itv(found, breaths):
    points, bounds = cases.true_itv(patient(), breaths)
    assert np.abs(found.bounds - bounds).max() <= 1
    assert cases.covered(found.fine_roi(), points) >= 0.98
    assert found.size == pytest.approx(len(points) * 0.07**3, rel=0.05)


def test_the_itv_of_the_phases_is_that_of_the_whole_true_cycle():
    assert_is_the_true_itv(PhaseReview(Phases(cases.model()), patient().tumour).itv, cycle(24))


def test_the_itv_of_a_tracked_cine_is_the_true_one():
    assert_is_the_true_itv(itv(TargetMotion.from_result(cases.tracked(), patient().tumour.name)), cases.cine()[1])


def test_a_swept_ball_is_a_capsule_and_untrusted_frames_are_left_out():
    times, shifts = sine(20)
    shifts[50] = (40, 0, 0)
    found = itv(TargetMotion.from_trace(times, shifts, ball(10), ok=np.arange(len(times)) != 50))
    np.testing.assert_allclose(found.bounds, [[-10, -10, -30], [10, 10, 10]], atol=0.6)
    assert found.size == pytest.approx(4 / 3 * np.pi + 2 * np.pi, rel=0.02)


def test_an_occupancy_volume_drops_a_rare_deep_breath_and_is_not_called_an_itv():
    times, shifts = sine(10)
    shifts[times > 36] *= 3
    motion = TargetMotion.from_trace(times, shifts, ball(6))
    found = occupancy_volume(motion, 90)
    assert "ITV" not in found.name
    assert found.bounds[0, 2] == pytest.approx(-16, abs=0.8)
    assert escape(motion, found).time_share <= 0.1


def test_the_time_outside_a_planning_itv_is_that_of_the_sine():
    planned = itv(TargetMotion.from_trace(*sine(10, seconds=8), ball(8)))
    left = escape(TargetMotion.from_trace(*sine(20), ball(8)), planned)
    assert left.time_share == pytest.approx(np.arccos(0.1) / np.pi, abs=0.03)
    assert np.nanmax(left.distances_mm) == pytest.approx(10, abs=0.4)
    lens = (4 * 8 + 10) * (2 * 8 - 10) ** 2 / (16 * 8**3)
    assert left.worst_share == pytest.approx(1 - lens, abs=0.02)


@settings(max_examples=10)
@given(st.tuples(*[st.floats(0.4, 5)] * 3), st.tuples(*[st.floats(-1, 1)] * 3), st.tuples(*[st.floats(1, 9)] * 3))
def test_a_shape_keeps_its_masks_volume_and_place_and_grows_by_its_margins(spacing, turn, margins):
    grid = Grid.centred(np.ceil(30 / np.array(spacing)), spacing, (5, -40, 200), Rotation.from_rotvec(turn).as_matrix())
    roi = Roi("", Volume(np.linalg.norm(grid.points() - grid.centre, axis=-1) < 9, grid))
    shape = Shape.of(roi)
    assert shape.size == pytest.approx(roi.mask.data.sum() * np.prod(spacing) / 1000, rel=0.01)
    np.testing.assert_allclose(shape.centroid, roi.centroid, atol=0.15)
    grown = shape.expanded("", margins).bounds - shape.bounds
    np.testing.assert_allclose(grown, np.outer((-1, 1), margins), atol=0.5)


def test_a_single_voxel_is_still_a_target():
    roi = Roi("", Volume(np.ones((1, 1, 1), np.uint8), Grid.build((1, 1, 1), 0.7))).cropped()
    solid = Roi("", Volume(np.pad(roi.mask.data, 1), Grid.build((3, 3, 3), 0.7)))
    for tiny in (roi, solid):
        assert np.ptp(itv(TargetMotion.from_trace(*sine(1, seconds=4), tiny)).bounds, axis=0).max() < 3


def test_a_slab_from_another_phase_is_flagged_there_and_nowhere_else():
    images = list(cases.images().images)
    assert not any(seams(images))
    level = round(images[0].grid.to_index(patient().tumour.centroid)[2]) - 1
    images[0] = replace(images[0], data=np.concatenate([images[0].data[:level], images[2].data[level:]]))
    review = PhaseReview(Phases(cases.model(), replace(cases.images(), images=images)), patient().tumour)
    flagged = {phase: flags for phase in range(PHASES) if (flags := review.flags(phase))}
    height = images[0].grid.to_world((0, 0, level - 0.5))[2]
    assert flagged == {0: [f"likely sorting artefact through the target at S = {height:.0f} mm"]}


def test_a_folded_field_is_flagged():
    model = cases.model()
    phases = model.phases.copy()
    phases[1] *= 8
    folded = Phases(replace(model, phases=phases))
    assert [phase for phase in range(PHASES) if folded.flags(phase)] == [1]


def test_derived_images_show_the_tumour_everywhere_blurred_and_sharp_at_its_mean_position():
    phases, centre = Phases(cases.model(), cases.images()), patient().tumour.centroid
    box = Grid.centred((15, 15, 21), 3.0, centre)
    stack = np.array([image.sample(box.points()) for image in cases.images().images])
    images = phases.derived_images(grid=box)
    np.testing.assert_allclose(images["MIP"].data, stack.max(axis=0), rtol=1e-4)
    np.testing.assert_allclose(images["Average"].data, stack.mean(axis=0), rtol=1e-4)
    mean = np.mean([breath.depth for breath in cycle(PHASES)])
    misses = {
        depth: np.std(images["Mid-position"].data - patient().volume(Breath(depth), box, noise=0).data)
        for depth in (mean - 0.1, mean, mean + 0.1)
    }
    assert min(misses, key=misses.get) == mean
    assert misses[mean] < 0.7 * np.std(images["Average"].data - patient().volume(Breath(mean), box, noise=0).data)


def test_an_excluded_phase_gives_its_time_to_its_neighbours():
    np.testing.assert_allclose(Phases(cases.model(), excluded=[0]).weights * 12, [0, 3, 2, 2, 2, 3])
    with pytest.raises(InputError, match="not its percentage"):
        Phases(cases.model(), excluded=[50])
