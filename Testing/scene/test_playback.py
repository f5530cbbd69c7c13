import tracemalloc
from dataclasses import fields, replace

import numpy as np
import pytest
import slicer.util
from scipy.spatial.transform import Rotation

from motionmodel.imaging import Grid, Series
from motionmodel.methods.cine import track
from motionmodel.motion import StateTable
from motionmodel.scene import sample, session
from motionmodel.scene.display import layouts, views
from motionmodel.scene.inputs import take_snapshot
from motionmodel.scene.nodes.images import add_series, browser_of, go_to_frame, pause, read_volume
from Testing.scene import studies
from Testing.scene.bare import bare_player
from Testing.scene.studies import RAS, inhale_frame, node, patient, truth


def lies_in(name, plane):
    return (
        abs(views.normal_of(name) @ plane.normal) > 0.9999
        and abs((views.point_on(name) - plane.centre) @ plane.normal) < 0.01
    )


def test_image_contour_arrows_and_landmarks_move_together_without_a_warning(application, vtk_warnings):
    work, tumour = studies.shown(), patient().tumour.centroid
    assert np.linalg.norm(truth(tumour, inhale_frame()) - tumour) > 8
    for frame in (0, inhale_frame()):
        go_to_frame(work.settings.cine, frame)
        application.views.picture(600, 400)
        studies.assert_everything_is_at(frame, application.views[layouts.PREDICTED])
    for frame in range(len(patient().cine)):
        go_to_frame(work.settings.cine, frame)
        # The desktop asks for these whenever the volume moves, and they invert the grid where the organs slide.
        work.playback.display.volume.GetRASBounds([0.0] * 6)
        application.views[layouts.PREDICTED].picture()
    assert vtk_warnings() == []


def test_a_setup_shift_moves_everything_but_is_not_drawn_or_plotted_as_breathing(application):
    shift, states = np.array([0.0, 10.0, 0.0]), studies.result().states
    setups = states.setups.copy()
    setups[:, :3, 3] += shift
    work = studies.shown(replace(studies.result(), states=replace(states, setups=setups)))
    go_to_frame(work.settings.cine, inhale_frame())
    marks, tumour = patient().landmarks.points, patient().tumour.centroid
    breath = truth(tumour, inhale_frame()) - tumour
    assert np.abs(studies.landmarks() - truth(marks, inhale_frame()) - shift).max() < 2.5
    assert np.linalg.norm(studies.arrow_tip(tumour + shift) - (tumour + shift) - breath) < 1.5
    plotted = [slicer.util.arrayFromTableColumn(work.playback.plot.lines, axis)[inhale_frame()] for axis in "lps"]
    assert np.linalg.norm(plotted - breath) < 1.5


@pytest.mark.parametrize("with_model", [False, True])
def test_the_views_follow_a_cine_that_alternates_between_sagittal_and_oblique(application, with_model):
    phantom = patient().phantom
    coronal = phantom.plane("coronal", 4.0)
    turned = Rotation.from_euler("z", 25, degrees=True).as_matrix() @ coronal.direction
    planes = [phantom.plane("sagittal", 4.0), Grid.centred(coronal.size, coronal.spacing, coronal.centre, turned)]
    cine = phantom.cine(0.2 * np.arange(4), patient().breaths[:4], planes)
    work, player = session.current(), add_series(cine, "cine")
    work.choose(cine=player)
    work.show_image(player)
    for frame in range(4):
        go_to_frame(player, frame)
        assert lies_in(layouts.ACQUIRED, planes[frame % 2])

    work.accept(track(cine, studies.model() if with_model else None), take_snapshot(work.settings).inputs)
    work.choose(layout="compare")
    work.show_motion()
    for frame in range(4):
        go_to_frame(player, frame)
        assert lies_in(layouts.ACQUIRED, planes[frame % 2])
        assert lies_in(layouts.PREDICTED, planes[frame % 2])
        points = planes[frame % 2].points()[0, 20:-20:3, 15:-15:3].reshape(-1, 3)
        drawn = studies.drawn_values(application.views[layouts.PREDICTED], points)
        assert np.corrcoef(drawn, cine.images[frame].sample(points))[0, 1] > 0.9


def test_the_views_can_follow_the_target(application):
    work = studies.shown()
    work.choose(target="Left lobe", follow_target=True, layout="planes")
    go_to_frame(work.settings.cine, inhale_frame())
    true = truth(patient().landmarks.points[2], inhale_frame())
    assert [views.point_on(name)[n] for n, name in enumerate(layouts.PLANES)] == pytest.approx(true, abs=2.5)
    work.choose(layout="overview")
    assert lies_in(layouts.ACQUIRED, patient().cine.grids[0])


def test_deleting_the_annotations_takes_them_out_of_the_result(application):
    work = studies.shown()
    for name in ("Phantom landmarks", "Phantom contours"):
        application.scene.RemoveNode(node(name))
    go_to_frame(work.settings.cine, 3)
    assert (work.study.paths.labels, node("Tumour (moving)"), len(studies.landmarks())) == ((), None, 0)
    plotted = slicer.util.arrayFromTableColumn(work.playback.plot.lines, "s")
    assert np.corrcoef(plotted, [breath.depth for breath in patient().breaths])[0, 1] < -0.98


def test_each_layer_and_map_changes_the_picture(application):
    work = studies.shown()
    go_to_frame(work.settings.cine, inhale_frame())
    work.choose(layout="overview", layers=[], overlay="")
    application.views.picture(500, 400)  # Slicer's orientation marker takes a view's new size one render late.
    bare = application.views.picture(500, 400)
    for choice in ({"layers": [name]} for name in ("volume", "target", "glyphs", "contours", "landmarks", "trails")):
        work.choose(**choice)
        assert (application.views.picture(500, 400) != bare).any(), choice
    work.choose(layers=[])
    assert np.array_equal(application.views.picture(500, 400), bare)

    state, tumour = studies.result().state(inhale_frame()), truth(patient().tumour.centroid, inhale_frame())
    for overlay, unit, tolerance in (("uncertainty", "mm", 0.3), ("jacobian", "Ratio", 0.03)):
        work.choose(overlay=overlay)
        layer = work.playback.display.map
        assert views.composite_node(layouts.CORONAL).GetForegroundVolumeID() == layer.node.GetID()
        assert layer.legend.GetVisibility()
        assert unit in layer.legend.GetTitleText()
        exact = getattr(studies.model(), overlay)(state).sample([tumour])
        assert read_volume(layer.node).sample([tumour]) == pytest.approx(exact, abs=tolerance)


@pytest.mark.parametrize("overlay", ["uncertainty", "jacobian"])
def test_playing_works_out_only_what_is_seen_and_a_pause_the_rest(application, overlay):
    states, setup = studies.result().states, np.eye(4)
    setup[:3] = np.column_stack([Rotation.from_rotvec((0.1, 0.2, 0.3)).as_matrix(), (15, -20, 25)])
    work = studies.shown(replace(studies.result(), states=replace(states, setups=setup @ states.setups)))
    work.choose(overlay=overlay, follow_target=True, layout="planes")
    application.views.picture(600, 400)  # Gives the views their sizes.
    work.refit()
    cine, layer = work.settings.cine, work.playback.display.map
    go_to_frame(cine, inhale_frame())
    still, whole = application.views.picture(600, 400), read_volume(layer.node).data.copy()

    go_to_frame(cine, 0)
    browser_of(cine).SetPlaybackItemSkippingEnabled(False)
    browser_of(cine).SetPlaybackActive(True)
    browser_of(cine).SetSelectedItemNumber(inhale_frame())
    assert np.mean(application.views.picture(600, 400) != still) < 1e-4
    assert not np.allclose(read_volume(layer.node).data, whole, atol=0.01)
    pause(cine)
    assert np.allclose(read_volume(layer.node).data, whole, atol=1e-4)


def test_the_bare_scene_of_the_benchmark_looks_the_same_with_none_of_our_code(application, monkeypatch):
    work = studies.shown(layout="overview", overlay="uncertainty")
    application.views.picture(600, 400)  # Gives the views their sizes.
    go_to_frame(work.settings.cine, inhale_frame())
    ours = application.views.picture(600, 400)
    with bare_player(work, [0, inhale_frame()]) as browser, monkeypatch.context() as patch:
        patch.setattr(work.playback, "show_frame", pytest.fail)
        browser.SetSelectedItemNumber(0)
        assert np.mean(application.views.picture(600, 400) != ours) > 0.05
        browser.SetSelectedItemNumber(1)
        assert np.mean(application.views.picture(600, 400) != ours) < 1e-4
    work.choose(layout="compare")
    go_to_frame(work.settings.cine, 0)
    studies.assert_everything_is_at(0, application.views[layouts.PREDICTED])


def test_among_many_landmarks_the_chosen_one_has_its_ring_and_its_caption(application):
    work = studies.shown(who=replace(patient(), landmarks=patient().phantom.landmarks))
    chosen, label = node("Chosen landmark"), work.study.paths.labels[11]
    assert chosen.GetNumberOfControlPoints() == 0
    work.choose(target=label)
    go_to_frame(work.settings.cine, inhale_frame())
    assert work.views.captions[layouts.ACQUIRED].lines[-1].startswith(f"{label}: ")
    assert np.multiply(chosen.GetNthControlPointPosition(0), RAS) == pytest.approx(studies.landmarks()[11])


def test_the_difference_is_small_for_the_right_motion_and_the_checkerboard_keeps_half_the_frame(application):
    def compared(tracked, how):
        application.close_scene()
        work = studies.shown(tracked)
        work.choose(comparison=how)
        go_to_frame(work.settings.cine, inhale_frame())
        assert views.composite_node(layouts.PREDICTED).GetBackgroundVolumeID() == work.playback.comparison.node.GetID()
        return read_volume(work.playback.comparison.node).data.copy()

    right = studies.result()
    still = replace(right, states=replace(right.states, coefficients=0 * right.states.coefficients))
    assert compared(right, "difference").std() < 0.7 * compared(still, "difference").std()
    kept = compared(right, "checkerboard") == patient().cine.images[inhale_frame()].data
    assert 0.45 < kept.mean() < 0.6


def test_the_plot_marks_untrusted_frames_and_its_cursor_follows_playback(application):
    images = list(patient().cine.images)
    images[15] = replace(images[15], data=np.zeros_like(images[15].data))
    cine = Series(images, patient().cine.times_s)
    work = studies.shown(track(cine, studies.model()), replace(patient(), cine=cine))
    go_to_frame(work.settings.cine, 7)
    plot, column = work.playback.plot, slicer.util.arrayFromTableColumn
    assert column(plot.cursor, "time") == pytest.approx([1.4, 1.4])
    assert np.unique(column(plot.stretches["untrusted"], "time")) == pytest.approx([2.9, 3.1])
    assert np.ptp(column(plot.band, "y")[:2]) == pytest.approx(2 * work.study.paths.radii95_mm[0, -1], abs=0.05)
    assert work.study.least_certain_frames()[0] == 15
    go_to_frame(work.settings.cine, 15)
    assert work.views.captions[layouts.ACQUIRED].lines[-1] == "Tumour: LOST"
    assert node("Tumour (moving)").GetDisplayNode().GetColor() == pytest.approx((0.6, 0.6, 0.6))


def test_ten_minutes_play_without_dense_volumes(application):
    count, short = 3000, studies.result()
    pick = np.arange(count) % len(short)
    columns = {f.name: getattr(short.states, f.name) for f in fields(StateTable) if f.name != "local"}
    columns = {name: v if name == "horizons_ms" else v[pick] for name, v in columns.items()}
    states = StateTable(**columns | {"times_s": 0.2 * np.arange(count)})
    thumbnail = patient().cine.images[0].resampled(patient().cine.grids[0].with_spacing(20.0))
    cine = Series([thumbnail] * count, states.times_s)
    work = studies.shown(replace(short, states=states), replace(patient(), cine=cine))

    def scene_bytes():
        volumes = slicer.util.getNodesByClass("vtkMRMLVolumeNode")
        return 1024 * sum(v.GetImageData().GetActualMemorySize() for v in volumes if v.GetImageData())

    before, nodes = scene_bytes(), application.scene.GetNumberOfNodes()
    assert before < 150e6 < count * short.model.reference.data.nbytes / 10
    tracemalloc.start()
    for frame in range(0, count, 100):
        go_to_frame(work.settings.cine, frame)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert (scene_bytes(), application.scene.GetNumberOfNodes()) == (before, nodes)
    assert kept < 3 * short.model.reference.data.nbytes


@pytest.mark.parametrize("name", ["Phantom cine", "Phantom cine frames", "Phantom cine player", "Tracked motion"])
def test_deleting_what_a_result_needs_takes_it_out_of_the_views(application, name):
    work = studies.shown()
    application.scene.RemoveNode(node(name))
    assert work.study is None
    assert node("Predicted volume (synthetic)") is None


def test_the_sample_patient_is_ready_to_track(scene, monkeypatch):
    ready = patient()
    monkeypatch.setattr(sample, "sample_patient", lambda: ready)
    sample.load_phantom_patient()
    snapshot = take_snapshot(session.current().settings)
    assert (snapshot.cine.kind, snapshot.cine.interval_s) == ("cine", pytest.approx(0.2))
    assert [series.kind for series in snapshot.volumes] == ["volumes"]
