"""The test bed's truth is what its images show."""

import ast
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from Testing.testbed.cases import KINDS, REPORTING, TUNING, case, scene_name
from Testing.testbed.imaging import pixel_centres
from Testing.testbed.scenes import PHASES, scene


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.delenv("MOTIONMODEL_TESTBED_CACHE", raising=False)


def in_plane(drawn, vectors):
    return np.linalg.norm(vectors @ drawn.cine.grids[0].direction[:, :2], axis=-1)


def test_the_simulator_takes_only_containers_from_the_product():
    taken = set()
    for module in ("anatomy", "motion", "scenes", "imaging", "cases", "cache"):
        for node in ast.walk(ast.parse(Path(__file__).with_name(f"{module}.py").read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom) and "motionmodel" in ast.unparse(node):
                taken |= {alias.name for alias in node.names}
    assert taken == {"Grid", "Landmarks", "Roi", "Series", "Source", "Volume"}


def test_tuning_and_reporting_share_no_scene():
    tuned, reported = ({scene_name(k, seed) for k in KINDS for seed in seeds[:12]} for seeds in (TUNING, REPORTING))
    assert len(tuned) == len(reported) == 7
    assert not tuned & reported


def test_a_seed_gives_the_same_cine_with_or_without_the_cache(monkeypatch, tmp_path):
    fresh = case("phantom", 0)
    monkeypatch.setenv("MOTIONMODEL_TESTBED_CACHE", str(tmp_path))
    for again in (case("phantom", 0), case("phantom", 0)):
        assert again.cine[-1].equals(fresh.cine[-1])
    assert len(list(tmp_path.glob("cines/*"))) == 1


def test_a_phantom_is_planned_where_its_cine_finds_it():
    drawn, phantom = case("phantom", 0), scene("phantom-a")
    ends = drawn.on_planning.truth[[drawn.depths.argmin(), drawn.depths.argmax()], 0]
    phases = drawn.planning("4d")[0]
    assert np.linalg.norm(ends[1] - ends[0]) > 24
    for volume, end in zip((phases[0], phases[PHASES // 2]), ends, strict=True):
        points = phantom.box.points()
        bright = (np.linalg.norm(points - end, axis=-1) < 14) * np.maximum(volume.data + 680, 0)
        assert np.average(points.reshape(-1, 3), 0, bright.ravel()) == pytest.approx(end, abs=0.1)


@pytest.mark.parametrize("kind", ["plain", "shift", "drift", "lag", "still", "heartbeat", "slide", "deform", "turned"])
def test_a_lung_lesion_is_imaged_where_its_truth_says(data, kind):
    drawn = case(kind, 3)
    pixels, true = pixel_centres(drawn.cine.grids[0]), drawn.on_planning.truth[:, -1]
    centres = np.array([pixels[mask].mean(axis=0) for mask in drawn.masks])
    assert in_plane(drawn, centres - true).mean() < 0.7
    for image, mask in zip(drawn.cine.images, drawn.masks, strict=True):
        rim = ndimage.binary_dilation(mask) & ~mask
        assert np.median(image.data[0][mask & ~ndimage.binary_erosion(mask)]) > np.median(image.data[0][rim]) + 40


@pytest.mark.parametrize(("kind", "seed"), [("phantom", 0), ("baseline", 2), ("turned", 2)])
def test_template_matching_follows_the_truth(data, kind, seed):
    pytest.importorskip("cv2")
    from Testing.testbed.peers import template_matching

    drawn = case(kind, seed)
    true = drawn.on_first_frame.truth[:, :1]
    assert in_plane(drawn, true - true[0]).max() > 8
    assert in_plane(drawn, template_matching(drawn.cine, true[0, 0]) - true).mean() < 0.5


def test_a_target_that_leaves_the_plane_has_no_section(data):
    masks = case("leave", 3).masks
    assert masks[0].any()
    assert not masks[-1].any()
