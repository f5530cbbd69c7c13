import pytest

from motionmodel.errors import InputError, give, run
from motionmodel.io.images import read_series, require_geometry
from motionmodel.panels.remedies import worded


def test_remedies_name_controls_and_modules_and_those_with_no_control_are_left_out():
    remedies = give("model", "a 3D model"), give("seed", "a seed"), run("reconstruct", "sort it")
    assert worded(InputError("C:\\1 has 4 slice positions.", *remedies)) == (
        "C:\\1 has 4 slice positions. Choose a 3D model as the 3D image under Patient, "
        "or sort it in Motion Reconstruct."
    )


def test_a_file_with_no_geometry_is_refused_with_no_option_or_parameter_named(data):
    with pytest.raises(InputError) as refusal:
        require_geometry(read_series(next(data.rglob("emri_small.dcm"))))
    said = worded(refusal.value)
    assert "emri_small.dcm" in said
    assert said.endswith("Save it again with its geometry and timing.")
    assert ("--" in said, "`" in said) == (False, False)
