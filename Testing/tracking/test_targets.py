"""Targets that move on their own. The images are drawn here from formulas, and share no code with the product."""

import csv
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import motionmodel as mm
from motionmodel.io.annotations import write_landmarks
from motionmodel.live.feed import Feed, Timing
from motionmodel.live.wire import AnswerReader, PacketDecoder, pack_answer
from motionmodel.matching.outlines import largest_outline, polygon_centroid
from motionmodel.methods.table import TrackingInputs
from motionmodel.motion.correction import Correction, corrected
from motionmodel.motion.local import LocalResidual

SAGITTAL = np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0]])
PLANE = mm.Grid.centred((100, 110, 1), (1.5, 1.5, 4.0), (0, 0, 0), SAGITTAL)
BOX = mm.Grid.centred((40, 80, 90), 2.0, (0, 0, 0))
TEXTURE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(60, 100, 120)), 2.0)
TIMES = 0.25 * np.arange(16)
BREATH = np.outer(np.sin(np.pi * TIMES / 4) ** 2, (0, -3, -10))
OWN = np.outer(TIMES > 1.4, (0, 7, 9))
MARKS = mm.Landmarks(("lesion", "far"), np.array([[0.0, 0, 0], [30, -40, 30]]))


def picture(grid, tissue=(0, 0, 0), lesion=(0, 0, 0), radii=(9, 9, 9), seed=0, texture=1.0):
    """Textured tissue that has moved by ``tissue``, under an even ellipsoid at ``lesion``."""
    points = grid.points().astype(float)
    index = np.moveaxis((points - tissue) / 2 + np.array(TEXTURE.shape) / 2, -1, 0)
    data = 100 + texture * 15 * ndimage.map_coordinates(TEXTURE, index, order=1, mode="mirror") / TEXTURE.std()
    inside = np.clip((1 - np.linalg.norm((points - lesion) / radii, axis=-1)) * min(radii) / 1.5 + 0.5, 0, 1)
    noise = np.random.default_rng(seed).normal(0, 3, data.shape)
    return mm.Volume((data + inside * (190 - data) + noise).astype(np.float32), grid)


def cine_of(tissue, lesion, **more):
    return mm.Series(
        [picture(PLANE, *pair, seed=n, **more) for n, pair in enumerate(zip(tissue, lesion, strict=True))], TIMES
    )


def ball(grid, radii=(9, 9, 9), centre=(0, 0, 0)):
    return mm.Roi("ball", mm.Volume(np.uint8(np.linalg.norm((grid.points() - centre) / radii, axis=-1) < 1), grid))


@cache
def pair_model():
    breath = mm.ForwardField(np.broadcast_to(np.float32([0, -3, -10]), (*BOX.shape, 3)).copy(), BOX)
    return mm.model_from_fields(picture(BOX, seed=99), [breath])


@cache
def shifting(with_model):
    model, region = (pair_model(), ball(BOX)) if with_model else (None, ball(PLANE))
    return mm.track(cine_of(BREATH, BREATH + OWN), model, MARKS, [region], [250])


@pytest.mark.parametrize("with_model", [False, True])
def test_a_lesion_that_shifts_alone_is_measured_and_everything_agrees(with_model, tmp_path):
    mm.write_result(tmp_path, shifting(with_model))
    result = mm.read_result(tmp_path)
    paths, state, true = result.trajectories(), result.state(12), BREATH + OWN
    errors = np.linalg.norm(paths.positions[:, [0, 2]] - true[:, None], axis=-1)
    assert errors.max() < 0.7
    assert (errors < paths.radii95_mm[:, [0, 2]]).all()
    assert (paths.status == ["measured", "inferred", "measured"]).all()
    assert (paths.radii95_mm[1:5, 0] < paths.radii95_mm[1:5, 1]).all()
    np.testing.assert_allclose(paths.positions[:, 1, 1:] - MARKS.points[1, 1:], BREATH[:, 1:], atol=0.7)

    np.testing.assert_allclose(result.model.move_roi(state, result.rois[0]).centroid, paths.positions[12, 2], atol=0.3)
    np.testing.assert_allclose(result.model.field(state).map(true[12]), 0, atol=0.7)
    predicted = result.model.volume(state, PLANE)
    assert predicted.sample(true[12] + (0, 5, 0)) > 180 > 150 > predicted.sample(BREATH[12] - (0, 4, 4))
    later = replace(result, landmarks=mm.Landmarks(("rim",), np.array([[0.0, 5, 0]])), rois=()).trajectories()
    np.testing.assert_allclose(later.positions[12, 0], true[12] + (0, 5, 0), atol=0.8)
    assert set(later.status.ravel()) == {"inferred"}


def test_a_shift_since_planning_counts_from_the_first_frame_and_widens_radii_beside_the_plane():
    marks = mm.Landmarks(("lesion", "beside"), np.array([[0.0, 0, 0], [25, 0, 0]]))
    still, shifted = (
        mm.track(cine_of(BREATH, BREATH + own)[:3], pair_model(), marks).trajectories() for own in (0, OWN[-1])
    )
    np.testing.assert_allclose(shifted.positions[0, 0], OWN[-1], atol=0.5)
    assert shifted.radii95_mm[0, 1] > 2 * still.radii95_mm[0, 1]


def test_a_sphere_that_slides_25_mm_in_an_even_insert_is_followed():
    path = 2.5 * BREATH * (0, 0, 1)
    insert = (np.abs(PLANE.points()) < (9, 25, 55)).all(axis=-1)
    frames = [
        np.where(insert, picture(PLANE, lesion=place, seed=n, texture=0).data, picture(PLANE, seed=n).data)
        for n, place in enumerate(path)
    ]
    paths = mm.track(mm.Series([mm.Volume(data, PLANE) for data in frames], TIMES), None, MARKS).trajectories()
    assert np.linalg.norm(paths.positions[:, 0] - path, axis=1).max() < 0.5


@pytest.mark.parametrize("radius", [14, 45])
def test_an_outline_follows_its_edge_as_the_shape_changes(radius):
    shapes = radius + np.outer(TIMES / TIMES[-1], (0, 3.5, -3))
    frames = [picture(PLANE, radii=radii, seed=n) for n, radii in enumerate(shapes)]
    result = mm.track(mm.Series(frames, TIMES), rois=[ball(PLANE, shapes[0])])
    true = ball(PLANE, shapes[-1]).mask.data > 0
    moved = result.model.move_roi(result.state(15), result.rois[0]).mask.sample(PLANE.points()) >= 0.5
    assert (moved != true).sum() < 0.35 * (true != ball(PLANE, shapes[0]).mask.data).sum()


def vanishing():
    return cine_of(BREATH, BREATH + np.outer(TIMES > 2.1, (30, 0, 0)))


def test_a_target_that_vanishes_is_lost_alone(cli, tmp_path):
    mm.write_series(tmp_path / "cine.seq.nrrd", vanishing())
    write_landmarks(tmp_path / "marks.mrk.json", MARKS)
    cli("track", tmp_path / "cine.seq.nrrd", "--landmarks", tmp_path / "marks.mrk.json", "--out", tmp_path / "out")
    rows = list(csv.DictReader((tmp_path / "out/landmarks.csv").read_text().splitlines()))
    assert [(row["ok"], row["status"]) for row in rows[::2]] == [("1", "measured")] * 9 + [("0", "lost")] * 7
    assert {row["ok"] for row in rows[1::2]} == {"1"}
    result = mm.read_result(tmp_path / "out")
    assert result.states.ok.all()
    assert result.trajectories().ok.tolist() == result.trajectories().target_ok[:, 0].tolist() == list(TIMES < 2.1)


def test_the_live_feed_gives_no_position_for_a_lost_target_but_does_for_the_others():
    cine = vanishing()
    feed, reader = Feed(TrackingInputs(cine[:1], landmarks=MARKS), Timing(horizon_ms=0)), AnswerReader()
    for frame in cine[:11].frames():
        sent = feed.answer(feed.follow(frame.image, 1e9 + frame.time_s), 1e9 + frame.time_s, 1e9 + frame.time_s)
    [answer] = filter(None, map(reader.take, PacketDecoder().feed(pack_answer(sent, "ras"))))
    assert (answer.valid, answer.status) == (False, ("lost", "inferred"))
    assert np.isfinite(answer.positions).all(axis=1).tolist() == [False, True]


def test_frozen_frames_are_untrusted_after_half_a_second():
    frames = cine_of(BREATH, BREATH).images
    result = mm.track(mm.Series([*frames[:5], *[frames[4]] * 5, *frames[10:]], TIMES))
    assert np.flatnonzero(~result.states.ok).tolist() == [7, 8, 9]


@pytest.mark.parametrize("with_model", [False, True])
def test_a_landmark_drawn_on_a_later_frame_stays_on_its_lesion_whatever_came_before(with_model, cli, tmp_path):
    cine, true = cine_of(BREATH, BREATH + OWN[-1]), BREATH + OWN[-1]
    cine[0].data[:] += np.random.default_rng(1).normal(0, 80, PLANE.shape)
    mm.write_series(tmp_path / "cine.seq.nrrd", cine)
    write_landmarks(tmp_path / "mark.mrk.json", mm.Landmarks(("lesion",), true[5:6]))
    given = ["--landmarks", tmp_path / "mark.mrk.json", "--drawn-on-frame", 5, "--out", tmp_path / "out"]
    if with_model:
        mm.write_model(tmp_path / "model", pair_model())
        given += ["--model", tmp_path / "model"]
    cli("track", tmp_path / "cine.seq.nrrd", *given)
    paths = mm.read_result(tmp_path / "out").trajectories()
    assert paths.ok[4:].all()
    assert np.linalg.norm(paths.positions[4:, 0] - true[4:], axis=1).max() < 0.6


def test_a_measured_landmark_stays_where_it_is_dragged():
    wanted = BREATH[8] + OWN[8] + (0, 2, -3)
    result = corrected(shifting(True), [Correction(8, MARKS.points[0], wanted)])
    np.testing.assert_allclose(result.trajectories().positions[8, 0], wanted, atol=0.3)


@given(st.integers(0, 10_000))
def test_a_residual_is_exact_at_its_anchors_and_nil_far_from_them(seed):
    rng = np.random.default_rng(seed)
    anchors = 12.0 * np.eye(3)[None] + rng.uniform(-2, 2, (1, 3, 3)) + rng.uniform(-900, 900, 3)
    residual = LocalResidual(anchors, rng.uniform(-8, 8, (1, 3, 3)), np.array([[3, 6, np.nan]]), np.zeros((1, 3, 3)))
    np.testing.assert_allclose(residual.at(anchors, 0 * anchors)[0, :2], residual.shifts[0, :2], atol=0.01)
    assert not residual.at(anchors + 50, 0 * anchors).any()
    assert not len(residual.reached(anchors + 50))


@given(st.floats(4, 9), st.floats(4, 9), st.floats(10, 14), st.floats(10, 14))
def test_an_outline_has_its_ellipses_centre_and_area(width, height, i, j):
    rows, columns = np.indices((25, 25))
    centre, area = polygon_centroid(largest_outline(np.hypot((columns - i) / width, (rows - j) / height) - 1, 60))
    np.testing.assert_allclose(centre, (i, j), atol=0.05)
    assert area == pytest.approx(np.pi * width * height, rel=0.03)
