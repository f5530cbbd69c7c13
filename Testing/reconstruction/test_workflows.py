import json
import subprocess
import sys

import numpy as np
import pytest

from motionmodel.errors import InputError
from motionmodel.io.images import open_series, read_series
from motionmodel.phantom import Phantom
from motionmodel.reconstruction import reconstruct as sort
from motionmodel.workflows.describing import InfoRequest, info
from motionmodel.workflows.reconstructing import ReconstructRequest, reconstruct
from motionmodel.workflows.simulating import SimulateRequest, simulate


def test_python_simulates_describes_and_sorts_as_the_commands_do(tmp_path, cli):
    small = {"voxel_mm": 8, "pixel_mm": 4, "duration_s": 1, "phases": 0, "layout": "nrrd"}
    made = simulate(SimulateRequest(tmp_path / "study", positions=3, frames=50, **small))
    assert (made.frames, made.slice_frames) == (5, 150)

    found = info(InfoRequest(made.slices))
    assert (found.kind, found.positions, found.frames, found.interval_s) == ("multislice", 3, 50, 0.2)
    assert found.facts == json.loads(cli("info", made.slices, "--json"))

    result = reconstruct(ReconstructRequest(made.slices, tmp_path / "4d.seq.nrrd", bins=4))
    assert (len(result.quality_factors), result.positions) == (len(read_series(tmp_path / "4d.seq.nrrd")), 3)

    whole = sort(read_series(made.slices))
    shown = (whole, whole.breathing, whole.sorting, whole.quality, open_series(made.slices), Phantom(spacing_mm=8))
    assert max(len(repr(item)) for item in shown) < 500


@pytest.mark.parametrize(
    "given",
    [{"rate_hz": 0}, {"depth": np.nan}, {"coughs_s": (1, -1)}, {"wall_mm": 20}, {"pause_s": 0}, {"planes": ()}],
)
def test_a_wrong_simulation_names_the_field_to_mend(tmp_path, given):
    with pytest.raises(InputError, match=f"`{next(iter(given))}`"):
        SimulateRequest(tmp_path, **given)


def test_requests_can_be_made_without_torch():
    names = ("describing", "registering", "reconstructing", "simulating")
    modules = ", ".join(f"motionmodel.workflows.{name}" for name in names)
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"], check=True)
