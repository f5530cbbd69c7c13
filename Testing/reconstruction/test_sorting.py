from dataclasses import replace

import numpy as np
import pytest

from motionmodel.errors import InputError
from motionmodel.imaging import Series, Volume
from motionmodel.reconstruction import METHODS, Sorting, Volumes, find_breathing, reconstruct
from motionmodel.reconstruction.showing import cross_plane
from motionmodel.reconstruction.stacking import sorted_slices
from Testing.reconstruction.scans import breathing_of, even_breaths, phantom_scan, score, slid
from Testing.reconstruction.two_planes import pairing_errors_mm

ACQUISITIONS = {
    "sequential": {},
    "interleaved": {"interleaved": True, "frames": 30},
    "coronal": {"plane": "coronal", "pixel_mm": 5.0, "positions": 6},
    "axial": {"plane": "axial", "pixel_mm": 5.0},
    "navigator": {"navigator": "sagittal", "frames": 24, "positions": 5},
    "ragged": {"unequal": True, "missing": (3,), "pause_s": 3.0, "frames": 60, "positions": 6},
}


def with_frames(series, changed):
    """``series`` with the pixels of some images replaced."""
    images = [replace(image, data=changed.get(index, image.data)) for index, image in enumerate(series.images)]
    return Series(images, series.times_s)


@pytest.mark.parametrize("name", ACQUISITIONS)
def test_the_default_stacks_slices_of_one_true_state(name):
    scan = phantom_scan(**ACQUISITIONS[name])
    result = reconstruct(breathing_of(scan))
    mismatch_mm, span = score(scan, result)
    assert len(result.image) == 10
    assert mismatch_mm < 0.8
    assert span > 0.8
    heights = np.median(scan.sorted_displacements(result.position_numbers, result.sorting.frames)[..., 2], axis=1)
    assert heights.argmin() == 0, "0% is end-inhale"


@pytest.mark.parametrize("method", [name for name in METHODS if name != "joint"])
def test_every_other_method_sorts_far_better_than_chance_and_worse_than_the_default(method):
    scan = phantom_scan(**ACQUISITIONS["navigator" if method == "navigator" else "sequential"])
    default, result = (reconstruct(breathing_of(scan), name) for name in ("joint", method))
    chance = np.random.default_rng(0).integers(0, 24, result.sorting.frames.shape)
    mismatch_mm, span = score(scan, result)
    assert score(scan, default)[0] < mismatch_mm < 0.6 * scan.score(result.position_numbers, chance)[0]
    assert span > 0.6
    assert not result.sorting.synthetic.any()
    assert result.quality.mismatches_mm.mean() == pytest.approx(mismatch_mm, abs=0.6)


@pytest.mark.parametrize("method", METHODS)
def test_amplitude_bins_rise_and_a_continuous_image_breathes(method):
    scan = phantom_scan(**ACQUISITIONS["navigator"])
    bins = reconstruct(breathing_of(scan), method, Volumes("amplitude", 4))
    depths = -np.median(scan.sorted_displacements(bins.position_numbers, bins.sorting.frames)[..., 2], axis=1)
    assert np.all(np.diff(depths) > 0.5)
    continuous = reconstruct(breathing_of(scan), method, Volumes("continuous"))
    assert np.all(np.diff(continuous.image.times_s) > 0)
    assert continuous.image.times_s[-1] > 3
    assert score(scan, continuous)[1] > 0.6


def test_a_slice_is_the_frame_that_the_sorting_names_and_lies_where_it_was_acquired():
    scan = phantom_scan(**ACQUISITIONS["ragged"])
    result = reconstruct(breathing_of(scan))
    assert result.image.grids[0].size[2] == 6
    assert "never acquired" in result.summary[-1]
    for volume, frames, synthetic in zip(
        result.image.images, result.sorting.frames, result.sorting.synthetic, strict=True
    ):
        for number, frame, made in zip(result.position_numbers, frames, synthetic, strict=True):
            acquired = scan.series.images[scan.series.positions[number][frame]]
            assert np.allclose(volume.sample(acquired.grid.points()), acquired.data, atol=0.5) != made


def test_a_state_that_a_position_never_saw_is_synthesised_and_marked():
    depths = even_breaths()
    depths[2] *= 0.55
    scan = slid(depths)
    result = reconstruct(scan.series)
    assert result.sorting.synthetic[0].tolist() == [False, False, True, False, False]
    assert not result.sorting.synthetic[5].any()
    dome_mm = 3 * (1 - (cross_plane(result.image.images[0], 20).data[0] * 1.5).clip(0, 1)).sum(axis=1)
    assert np.ptp(dome_mm) < 1.0, "the shallow position is 5 mm short without synthesis"


def test_an_axial_slice_is_synthesised_from_the_anatomy_above_it():
    scan = phantom_scan(**ACQUISITIONS["axial"])
    found = breathing_of(scan)
    levels = [found.levels[span] for span in found.sorted_spans]
    low, high = (np.array([[np.abs(each - level).argmin() for each in levels]]) for level in (0.1, 0.5))
    shifts = found.of_frames(found.levels, high) - found.of_frames(found.levels, low)
    made, seen, unmoved = (
        np.array(sorted_slices(found, Sorting(*given))[0][2:5])
        for given in ((low, shifts), (high, 0 * shifts), (low, 0 * shifts))
    )
    assert np.mean((made - seen) ** 2) < 0.7 * np.mean((unmoved - seen) ** 2)


def test_a_raised_baseline_at_one_position_is_not_taken_for_exhale():
    depths = even_breaths(7)
    depths[3] += 4 * np.sin(np.linspace(0, np.pi, 48)) ** 0.3
    scan = slid(depths, interval_s=0.25)
    found = find_breathing(scan.series)
    assert score(scan, reconstruct(found))[0] < 0.6 * score(scan, reconstruct(found, "amplitude"))[0]


def test_coughs_and_spoilt_frames_are_left_out():
    scan = phantom_scan(coughs_s=(29.0,), positions=5)
    spoilt = {7: np.zeros_like(scan.series.images[0].data), 60: np.roll(scan.series.images[60].data, 17, axis=2)}
    result = reconstruct(with_frames(scan.series, spoilt), volumes=Volumes("continuous"))
    order = np.concatenate([scan.series.positions[number] for number in result.position_numbers])
    untrusted = set(order[~result.breathing.trusted].tolist())
    assert {7, 60, 118, 119} <= untrusted
    assert len(untrusted) < 25
    assert not untrusted & set(result.breathing.of_frames(order, result.sorting.frames).ravel().tolist())


def test_continuous_volumes_follow_the_flow_of_time():
    frames = reconstruct(breathing_of(phantom_scan()), volumes=Volumes("continuous")).sorting.frames
    assert np.isin(np.diff(frames, axis=0), (1, 2)).mean() > 0.6


def test_series_that_each_start_their_clock_at_zero_are_not_taken_for_simultaneous():
    scan = phantom_scan()
    result = reconstruct(Series(scan.series.images, scan.series.times_s % 12))
    assert len(result.breathing.timeline.runs) == 8
    assert score(scan, result)[0] < 1.0


def test_a_position_beyond_the_body_is_named_and_does_no_harm():
    scan, rng = slid(even_breaths()), np.random.default_rng(0)
    air = {index: 0.01 * rng.normal(size=(1, 48, 40)).astype(np.float32) for index in range(48)}
    result = reconstruct(with_frames(scan.series, air))
    assert result.summary[-1].endswith("any state: 0.")
    assert not result.sorting.synthetic.any()
    assert scan.score(result.position_numbers[1:], result.sorting.frames[:, 1:])[0] < 0.4


def test_a_navigator_in_another_plane_guides_the_sorting_and_is_no_slice():
    scan = phantom_scan(navigator="coronal", frames=20, positions=4, pixel_mm=5.0)
    for method in ("joint", "navigator"):
        result = reconstruct(breathing_of(scan), method)
        assert result.position_numbers == [1, 2, 3, 4]
        assert score(scan, result)[0] < 1.0


def test_end_exhales_are_found_and_corrected_ones_change_the_phases():
    found = find_breathing(slid(even_breaths()).series)
    marked = np.flatnonzero(found.exhales)
    assert len(marked) >= 13
    assert np.abs((marked + 7.65) % 15.3 - 7.65).max() <= 1
    late = found.with_exhales({1: marked[(marked >= 48) & (marked < 96)] - 48 + 3})
    before, after = (reconstruct(each, "phase").sorting.frames[:, 1] for each in (found, late))
    assert np.median((after - before) % 15.3) == pytest.approx(3, abs=1.1)
    with pytest.raises(InputError, match="has frames 0 to 47"):
        found.with_exhales({1: [48]})
    with pytest.raises(InputError, match="too close together"):
        found.with_exhales({1: range(48)})


def test_real_planes_are_paired_better_than_by_phase(data):
    errors = pairing_errors_mm(data, ("joint", "phase"))
    assert errors["joint"] < errors["phase"]


def still():
    return slid(np.zeros((3, 30))).series


def uneven():
    series = slid(even_breaths(3)).series
    return Series(
        [
            *series.images[:96],
            *(Volume(i.data[:, :40], i.grid.cropped((0, 0, 0), (40, 40, 1))) for i in series.images[96:]),
        ],
        series.times_s,
    )


@pytest.mark.parametrize(
    ("series", "cause"),
    [
        (lambda: slid(even_breaths(1)).series, "not a multi-slice series: it is a cine"),
        (lambda: slid(even_breaths(frames=4)).series, "too few frames: position 0 has 4"),
        (lambda: slid(even_breaths(frames=12, period_frames=40), 0.1).series, "less than one breath"),
        (lambda: slid([*even_breaths(3), even_breaths()[3, :10]]).series, "less than one breath at position 3"),
        (lambda: Series(slid(even_breaths(2)).series.images), "`interval_s`"),
        (still, "No breathing shows"),
        (uneven, "position 2 differs from the others"),
    ],
)
def test_slices_that_cannot_be_sorted_are_refused_with_the_cause(series, cause):
    with pytest.raises(InputError, match=cause):
        reconstruct(series())


def test_the_navigator_method_needs_a_navigator():
    with pytest.raises(InputError, match="has no navigator"):
        reconstruct(breathing_of(phantom_scan()), "navigator")
