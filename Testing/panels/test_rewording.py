import ast
import re
from pathlib import Path

import pytest

import motionmodel
from motionmodel.errors import InputError
from motionmodel.io.images import read_series, require_geometry
from motionmodel.panels import remedies as rewording
from motionmodel.panels.remedies import in_panel_words


def test_a_remedy_keeps_its_capital_and_the_rest_of_the_message():
    said = in_panel_words("C:\\1 has 4 slice positions. Give --model, or sort it with `reconstruct` first.")
    assert said == "C:\\1 has 4 slice positions. Choose a 3D image, or sort it in Motion Reconstruct first."


def test_a_file_with_no_geometry_is_refused_with_no_option_named(data):
    with pytest.raises(InputError, match="--spacing") as refusal:
        require_geometry(read_series(next(data.rglob("emri_small.dcm"))))
    assert "emri_small.dcm" in in_panel_words(str(refusal.value))
    assert "--" not in in_panel_words(str(refusal.value))


def test_every_remedy_that_is_reworded_is_still_one_that_the_library_gives():
    files = [file for file in Path(motionmodel.__file__).parent.rglob("*.py") if file.name != "remedies.py"]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
    texts = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    assert [pattern for pattern in rewording._PANEL_WORDS if not re.search(pattern, texts)] == []
