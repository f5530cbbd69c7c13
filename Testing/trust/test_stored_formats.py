"""The files in ``version1`` were written once, and must never be written again.

Their model moves everything 10 mm towards the feet for each unit of depth. Their result has three frames, at depths 0,
0.5 and 1, is set up 4 mm posterior, and forecasts 2 mm more at 200 ms.
"""

from pathlib import Path

import numpy as np
import pytest

from motionmodel.errors import InputError
from motionmodel.io.models import read_arrays, read_model, write_arrays
from motionmodel.io.results import read_result
from motionmodel.networks.base import load
from motionmodel.scene import session

VERSION_1 = Path(__file__).with_name("version1")


def test_a_model_opens_whole():
    model = read_model(VERSION_1 / "model")
    assert (model.evidence, model.reference.source.modality) == ("pair", "CT")
    assert model.reference.sample((10, 20, 30)) == 1 + 2 * 6 + 3 * 36
    np.testing.assert_allclose(model.own_field(model.phases[1]).at((5, 5, 5)), (0, 0, 10), atol=1e-4)


def test_a_result_opens_whole():
    paths = read_result(VERSION_1).trajectories(200)
    assert (paths.labels, paths.times_s.tolist(), paths.ok.tolist()) == (("vessel", "tumour"), [0, 0.5, 1], [1, 0, 1])
    np.testing.assert_allclose(paths.positions[2], [(20, 24, 18), (20, 34, 18)], atol=1e-3)
    np.testing.assert_allclose(paths.radii95_mm[2], 1.9 * np.sqrt(4 * 0.25 + 1 + 1.2**2), atol=1e-3)


def test_weights_open_whole():
    network = load(VERSION_1 / "weights.safetensors")
    assert (network.method, network.config.levels) == ("registration", (2, 2))
    assert next(network.parameters()).sum().item() == pytest.approx(-0.92839, abs=1e-4)


def test_a_scene_opens_with_its_settings_and_its_correction(application):
    work = session.current()
    application.open_scene(VERSION_1 / "scene.mrb")
    assert (work.study.paths.labels, work.study.paths.horizon_ms) == (("vessel", "tumour"), 200)
    work.choose(horizon_ms=0.0)
    np.testing.assert_allclose(work.study.paths.positions[2, 0], (22, 24, 20), atol=0.1)


@pytest.mark.parametrize(
    ("name", "read"), [("model", read_model), ("states.safetensors", read_result), ("weights.safetensors", load)]
)
def test_a_newer_version_is_refused_by_name(tmp_path, name, read):
    arrays, description = read_arrays(VERSION_1 / name, "")
    write_arrays(tmp_path / name, arrays, description | {"version": 3})
    with pytest.raises(InputError, match=f"{name}.*version 3"):
        read(tmp_path / name)
