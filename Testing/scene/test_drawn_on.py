"""``track``, ``report`` and the scene put a contour that was drawn at inhale in the same place."""

import numpy as np

from motionmodel import workflows
from motionmodel.imaging import ForwardField, Grid, Roi, Series, Volume
from motionmodel.io.annotations import write_rois
from motionmodel.io.images import write_series
from motionmodel.io.models import write_model
from motionmodel.io.results import read_result
from motionmodel.modelling.fitting import model_from_fields
from motionmodel.scene import decisions, session
from motionmodel.scene.annotations import marks
from motionmodel.scene.inputs import take_snapshot
from motionmodel.scene.nodes.image_refs import ImageRef, key_of
from motionmodel.scene.nodes.images import add_series
from motionmodel.workflows import reporting

BREATH_MM = np.array([0.0, -2.6, -9.4])
"""Everything moves this far from exhale to inhale: no whole number of voxels, which would hide rounding."""


def anatomy(grid, shift_mm):
    waves = np.random.default_rng(0).normal(0, 0.12, (3, 12))
    return Volume((500 + 40 * np.sin((grid.points() - shift_mm) @ waves).sum(axis=-1)).astype(np.float32), grid)


def test_a_ball_drawn_at_inhale_on_4_mm_voxels_is_carried_to_one_place(scene, tmp_path, monkeypatch):
    grid = Grid.build((32, 32, 32), (4.0, 4.0, 4.0), (-62.0, -62.0, -62.0), np.eye(3))
    plane = Grid.build((50, 50, 1), (2.0, 2.0, 4.0), (2.0, -49.0, 49.0), [[0, 0, -1], [1, 0, 0], [0, -1, 0]])
    phases = Series([anatomy(grid, 0), anatomy(grid, BREATH_MM)])
    cine = Series([anatomy(plane, depth * BREATH_MM) for depth in (0, 0.5, 1)], np.arange(3) / 4)
    model = model_from_fields(
        phases.images[0], [ForwardField(np.broadcast_to(BREATH_MM, (*grid.shape, 3)).copy(), grid)]
    )
    ball = Roi("GTV", Volume((np.linalg.norm(grid.points() - (2, 2, -6), axis=-1) < 13).astype(np.uint8), grid))
    write_model(stored := tmp_path / "model", model)
    write_series(tmp_path / "cine.seq.nrrd", cine)
    write_rois(roi := tmp_path / "ball.seg.nrrd", [ball])

    drawn, out = workflows.Annotations(roi=roi, drawn_on_phase=1), tmp_path / "result"
    workflows.track(workflows.TrackRequest(tmp_path / "cine.seq.nrrd", out, model=stored, annotations=drawn))
    result = read_result(out)

    assessed, assess = [], reporting.Assessment
    monkeypatch.setattr(reporting, "Assessment", lambda case, *rest: assessed.append(case) or assess(case, *rest))
    reporting.report(reporting.ReportRequest(stored, tmp_path / "report.html", roi=roi, drawn_on_phase=1))

    work, image, contours = session.current(), add_series(phases, "phases"), marks.add_segmentation()
    marks.add_segment(contours, ball, ImageRef(key_of(image), 1))
    work.choose(cine=add_series(cine, "cine"), image=image, segmentation=contours)
    work.accept(result, take_snapshot(work.settings).inputs)
    work.show_motion()
    chosen = decisions.DecisionSettings()
    decided = decisions.read_case(work, chosen, model)()

    centres = np.array([each.rois[0].centroid for each in (result, assessed[0], work.study.result, decided)])
    assert np.linalg.norm(centres - (ball.centroid - BREATH_MM), axis=1).max() < 0.1  # A fortieth of a voxel.
    assert np.ptp(centres, axis=0).max() < 0.02
