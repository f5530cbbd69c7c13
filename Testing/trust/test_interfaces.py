"""What holds for every interface: the Python API's promises, and errors worded by whoever shows them."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace

import grimp
import numpy as np
import pytest
import SimpleITK as sitk

import motionmodel as mm
from motionmodel import workflows
from motionmodel.cli.remedies import FlagWording
from motionmodel.errors import give, omit
from motionmodel.phantom import INHALE
from Testing.tracking.studies import TIMES, cine, model, phantom
from Testing.trust.command_reference import PROGRAM
from Testing.trust.manual import ROOT

PACKAGE = ROOT / "MotionModel" / "motionmodel"
SOURCES = {file.relative_to(PACKAGE): file.read_text(encoding="utf-8") for file in PACKAGE.rglob("*.py")}
FLAGS = {flag for command in PROGRAM.commands.values() for option in command.params for flag in option.opts}


def test_only_the_command_line_names_its_flags():
    # pip has a --target too.
    below = {name: text for name, text in SOURCES.items() if name.parts[0] != "cli" and name.name != "packages.py"}
    assert {name: found for name, text in below.items() if (found := FLAGS & set(re.findall(r"--[a-z-]+", text)))} == {}


def test_every_command_is_a_workflow_and_asking_for_one_loads_no_torch():
    commands = PROGRAM.commands.keys() - {"app", "demo"}
    wanted = {name for each in commands for name in (each, f"{each.title()}Request", f"{each.title()}Result")}
    assert wanted <= set(workflows.__all__)
    subprocess.run(
        [sys.executable, "-c", "from motionmodel.workflows import *; import sys; assert 'torch' not in sys.modules"],
        check=True,
    )


def test_each_interface_words_its_own_remedies_and_drops_those_that_it_lacks():
    error = mm.InputError("It is wrong.", give("horizons_ms", "a horizon"), omit("weights"), "try again")
    assert str(error) == "It is wrong. Pass a horizon as `horizons_ms`, or leave `weights` out, or try again."
    assert (
        FlagWording({"--horizon"})(error.cause, error.remedies)
        == "It is wrong. Give a horizon with --horizon, or try again."
    )


def test_a_python_caller_is_told_of_parameters():
    with pytest.raises(mm.InputError, match="as `reference`"):
        mm.fit([model().reference], reference=3)
    with pytest.raises(mm.InputError, match="as `model`"):
        mm.track(cine(), method="pca")


def test_no_two_public_classes_share_a_name():
    homes = defaultdict(list)
    for name, text in SOURCES.items():
        for node in ast.parse(text).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(name)
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}


def test_no_module_imports_itself_by_way_of_others():
    graph = grimp.build_graph("motionmodel", exclude_type_checking_imports=True, cache_dir=None)
    imports = [(module, other) for module in graph.modules for other in graph.find_modules_directly_imported_by(module)]
    assert [pair for pair in imports if graph.chain_exists(*pair[::-1])] == []


def test_volumes_and_fields_keep_their_places_in_simpleitk():
    turn = sitk.Euler3DTransform((0, 0, 0), 0.2, -0.3, 0.5).GetMatrix()
    grid, rng = mm.Grid.build((4, 5, 6), (1, 2, 3), (7, -8, 9), turn), np.random.default_rng(0)
    volume, dvf = mm.Volume(rng.random(grid.shape), grid), mm.ForwardField(rng.random((*grid.shape, 3)), grid)
    point = volume.to_sitk().TransformIndexToPhysicalPoint((1, 2, 3))
    assert volume.sample(point) == pytest.approx(volume.to_sitk()[1, 2, 3], abs=1e-5)
    assert mm.Volume.from_sitk(volume.to_sitk()).equals(volume)
    moved = sitk.DisplacementFieldTransform(dvf.to_sitk()).TransformPoint(point)
    np.testing.assert_allclose(mm.ForwardField.from_sitk(dvf.to_sitk()).map(point), moved, atol=1e-4)
    with pytest.raises(mm.InputError, match="2 axes"):
        mm.Volume.from_sitk(sitk.Image(4, 4, sitk.sitkUInt8))


def test_a_series_is_indexed_like_a_list_and_a_part_keeps_its_timing():
    part = cine()[3:9:2]
    assert (cine()[-1], list(part)) == (cine().images[-1], cine().images[3:9:2])
    np.testing.assert_allclose(part.times_s, TIMES[3:9:2] - TIMES[3])


def test_a_model_is_made_of_the_users_own_dvfs_only_if_they_point_forward():
    patient, grid = phantom(), phantom().grid.with_spacing(9.0)
    with pytest.raises(mm.InputError, match="opposite direction"):
        mm.model_from_fields(model().reference, [patient.backward_field(INHALE, grid)])


def test_the_users_own_estimator_is_tracked_stored_and_shown_briefly(tmp_path):
    class AlwaysInhaled:
        def __init__(self):
            self.model, self._default = model(), mm.ModelEstimator(model())

        def estimate(self, frame):
            return replace(self._default.estimate(frame), coefficients=self.model.prior.at(1.0))

    marks = phantom().landmarks
    mm.write_result(tmp_path, mm.track(cine()[:2], landmarks=marks, estimator=AlwaysInhaled()))
    result = mm.read_result(tmp_path)
    assert (result.method, "own estimator" in result.statement) == ("AlwaysInhaled", True)
    assert np.linalg.norm(result.trajectories().positions - phantom().move(marks.points, INHALE), axis=-1).mean() < 1
    shown = [result, result.model, result.state(0), result.trajectories(), cine(), marks, phantom(), phantom().tumour]
    assert max(len(repr(thing)) for thing in shown) < 400
