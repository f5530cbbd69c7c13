import subprocess
import sys

import pytest
from cattrs.preconf.json import make_converter

from motionmodel.errors import InputError
from motionmodel.networks import base
from motionmodel.training.curves import read_curves
from motionmodel.workflows.training import TrainRequest, train


def test_making_a_request_does_not_import_torch():
    modules = "motionmodel.workflows.training, motionmodel.workflows.evaluating"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"], check=True)


def test_training_notifies_the_curves_that_it_saves_and_gives_a_result_that_json_carries(tmp_path):
    (tmp_path / "recipe.toml").write_text("phantoms = 2\nbatch = 2\nchecked_samples = 2\ncheck_every = 1")
    points, as_json = [], make_converter()
    result = train(TrainRequest(tmp_path / "out", recipe=tmp_path / "recipe.toml", steps=2), notify=points.append)
    assert [point.step for point in points] == [1, 2]
    assert points == read_curves(tmp_path / "out/curves.csv")
    assert result.error_mm == base.load(result.weights).record["error_mm"] > 0
    assert as_json.loads(as_json.dumps(result), type(result)) == result


def test_the_shipped_weights_take_no_seed_not_even_zero(tmp_path):
    with pytest.raises(InputError, match="Leave `seed` out"):
        train(TrainRequest(tmp_path, method="shipped", seed=0))
