import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
import slicer.util

from motionmodel.methods.cine import track
from motionmodel.scene import decisions, export_sequences, inputs, session, video
from motionmodel.scene.display import layouts
from motionmodel.scene.nodes.images import go_to_frame, read_volume
from Testing.scene import studies
from Testing.scene.studies import inhale_frame, node, patient


def test_a_reopened_scene_plays_with_its_settings_annotations_and_corrections(application, tmp_path, vtk_warnings):
    work = studies.shown()
    go_to_frame(work.settings.cine, inhale_frame())
    work.correct(2, studies.landmarks()[2] + np.array((0, 1, 1)))
    work.choose(horizon_ms=200.0, overlay="jacobian", target="Lung vessel")
    before = work.study.paths
    application.save_scene(tmp_path / "work.mrb")
    application.close_scene()
    assert work.study is None

    application.open_scene(tmp_path / "work.mrb")
    assert (work.study.paths.labels, work.study.paths.horizon_ms, work.study.target) == (before.labels, 200, 1)
    assert np.allclose(work.study.paths.positions, before.positions, atol=0.3)
    assert np.allclose(work.study.paths.positions[:, :3], before.positions[:, :3], atol=0.01)
    assert work.playback.display.map.kind == "jacobian"
    work.choose(horizon_ms=0.0)
    for frame in (0, inhale_frame()):
        node("Phantom cine player").SetSelectedItemNumber(frame)
        studies.assert_everything_is_at(frame, application.views[layouts.PREDICTED])
    assert vtk_warnings() == []

    script = (
        "from motionmodel.standalone.application import start; from motionmodel.scene import restore; import sys;"
        "app = start(); restore.restore_saved_results(); assert 'motionmodel.scene.session' not in sys.modules;"
        "app.open_scene(sys.argv[1]); assert app.scene.GetFirstNodeByName('Tumour (moving)')"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "work.mrb"], check=True)


def test_the_export_for_plain_slicer_plays_from_stock_nodes_with_its_identity_frame(
    application, tmp_path, vtk_warnings
):
    tracked, frames = studies.result(), range(inhale_frame() + 1)
    coefficients = tracked.states.coefficients.copy()
    coefficients[0] = 0
    still = replace(tracked, states=replace(tracked.states, coefficients=coefficients, local=None))
    work = studies.shown(still, overlay="uncertainty")
    work.settings.cine.SetName("Jane Doe")
    for layout in ("planes", "compare"):  # The export's views stay in the scene once Slicer has made them.
        work.choose(layout=layout)
    nodes = application.scene.GetNumberOfNodes()
    list(export_sequences.write_plain_scene(work, tmp_path / "plain.mrb", frames))
    assert (application.scene.GetNumberOfNodes(), work.settings.layout) == (nodes, "compare")
    with zipfile.ZipFile(tmp_path / "plain.mrb") as archive:
        text = archive.read("plain/plain.mrml").decode()
    assert "Jane" not in text
    assert "MotionTrack" not in text

    application.open_scene(tmp_path / "plain.mrb")
    assert work.study is None
    assert layouts.layout_node().GetViewArrangement() == layouts.layout_node().SlicerLayoutFourUpView
    browser, point = node("Breathing"), patient().tumour.centroid * studies.RAS
    assert browser.GetNumberOfItems() == len(frames)
    for frame in (inhale_frame(), 0, inhale_frame(), 0):
        browser.SetSelectedItemNumber(frame)
        studies.assert_everything_is_at(frame, application.views["Yellow"])
    assert np.allclose(node("Motion").GetTransformFromParent().TransformPoint(point), point, atol=1e-3)
    assert slicer.util.arrayFromVolume(node("Uncertainty, 95% radius (mm)")).max() > 0
    assert vtk_warnings() == []


@pytest.mark.parametrize(("shown", "expected"), [(0, range(10)), (5, range(5, 15)), (23, range(14, 24))])
def test_a_long_cine_is_exported_from_the_frame_shown(application, monkeypatch, shown, expected):
    monkeypatch.setattr(export_sequences, "MOST_FRAMES", 10)
    work = studies.shown()
    go_to_frame(work.settings.cine, shown)
    assert export_sequences.exported_frames(work.study) == expected


def test_an_export_that_starts_during_playback_holds_each_frame_whole(application, tmp_path):
    work = studies.shown(overlay="uncertainty")
    go_to_frame(work.settings.cine, inhale_frame())
    whole = read_volume(work.playback.display.map.node).data.copy()
    go_to_frame(work.settings.cine, 0)
    node("Phantom cine player").SetPlaybackActive(True)
    list(
        export_sequences.write_plain_scene(work, tmp_path / "plain.mrb", range(inhale_frame() - 1, inhale_frame() + 1))
    )
    application.open_scene(tmp_path / "plain.mrb")
    node("Breathing").SetSelectedItemNumber(1)
    assert np.allclose(read_volume(node("Uncertainty, 95% radius (mm)")).data, whole, atol=0.02)


def test_a_scene_of_the_first_release_plays_and_can_be_saved_again(application, tmp_path, vtk_warnings):
    work = session.current()
    application.open_scene(Path(__file__).parents[1] / "trust" / "version1" / "scene.mrb")
    application.save_scene(tmp_path / "again.mrb")
    application.open_scene(tmp_path / "again.mrb")
    work.choose(horizon_ms=0.0, layers=studies.LAYERS)
    go_to_frame(work.settings.cine, 0)
    first = application.views.picture(300, 200)
    go_to_frame(work.settings.cine, 2)
    assert studies.landmarks()[0] == pytest.approx((22, 24, 20), abs=0.1)  # Where it was corrected to.
    assert (application.views.picture(300, 200) != first).any()
    work.views.give_back()
    assert work.settings.landmarks.GetNthControlPointVisibility(0)  # It was saved hidden.
    assert vtk_warnings() == []


def test_a_video_keeps_true_time_and_stays_under_10_mb_a_minute_even_of_noise(application, tmp_path):
    study, noise, times = studies.shown().study, np.random.default_rng(0), [*np.arange(58) / 6, 10.5, 10.6]
    with video.filming(tmp_path / "film.mp4", 6.0) as film:
        for time in times:
            film.add(video.with_footer(noise.integers(0, 255, (241, 321, 3), np.uint8), study), time)
    with av.open(str(tmp_path / "film.mp4")) as written:
        frames = list(written.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(times, abs=0.002)
    assert (frames[0].format.name, frames[0].width) == ("yuv420p", 320)
    assert (tmp_path / "film.mp4").stat().st_size < 10e6 * times[-1] / 60
    assert video.film_steps(study, 1.0, 1.4) == [(5, 0.0), (6, pytest.approx(0.2)), (7, pytest.approx(0.4))]


def test_a_cine_cut_from_the_phases_is_no_evidence_for_decisions(application):
    work = studies.shown()
    assert decisions.study_for(work) is work.study
    work.show_image(work.settings.image)
    cut = inputs.add_slices_of(work.settings.image)
    work.choose(cine=cut, interval_s=1.0)
    snapshot = inputs.take_snapshot(work.settings)
    work.accept(track(snapshot.cine, studies.model()), snapshot.inputs)
    work.show_motion()
    go_to_frame(work.settings.image, 1)
    assert work.study is not None
    assert decisions.study_for(work) is None
