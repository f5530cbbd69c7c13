import json

import numpy as np
import pytest

from motionmodel.imaging import Series
from motionmodel.io.images import write_series
from motionmodel.io.models import write_model
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import fit
from motionmodel.networks import base
from motionmodel.networks.catalogue import weights_file
from motionmodel.phantom import Breath, Phantom, breathing
from motionmodel.training.personalising import personalise
from motionmodel.workflows.training import PersonaliseResult
from Testing.tracking.scenarios import truth
from Testing.training.cohorts import sliding_block


def test_a_cine_alone_lowers_the_true_error_of_later_breaths_and_the_original_weights_stay(cli, tmp_path):
    phantom, times = Phantom(0, amplitude_mm=28, spacing_mm=5.0), 0.45 * np.arange(60)
    breaths = [Breath(breath.depth, breath.hysteresis, chest=2.5) for breath in breathing(times)]
    cine, model = phantom.cine(times, breaths, phantom.plane("sagittal", 4.0)), fit([Series([phantom.volume()])])
    write_series(tmp_path / "cine.seq.nrrd", Series(cine.images[:50], times[:50]))
    write_model(tmp_path / "model", model)
    command = ("personalise", tmp_path / "cine.seq.nrrd", "--steps", 40, "--out", tmp_path / "out")
    assert "--model" in cli(*command, status=2)
    assert "Use the personalised weights" in cli(*command, "--model", tmp_path / "model")

    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["after_mm"] < summary["before_mm"] < summary["unmoved_mm"]
    assert (tmp_path / "out/original.safetensors").read_bytes() == weights_file("cvae").read_bytes()
    later, true = Series(cine.images[50:], times[50:]), truth(phantom, breaths[50:])
    before, after = (
        np.linalg.norm(
            track(later, model, phantom.landmarks, method="cvae", weights=weights).trajectories().positions - true,
            axis=-1,
        ).mean()
        for weights in (None, tmp_path / "out")
    )
    assert after < 0.85 * before


def test_a_4d_image_lowers_the_error_in_the_phases_left_out():
    comparison, curves = personalise(base.load_method("autoencoder"), sliding_block(), steps=30)
    assert comparison.after_mm < 0.7 * comparison.before_mm
    assert curves[-1].step == 30


@pytest.mark.parametrize(("after_mm", "file"), [(1.0, "weights"), (1.99, "original"), (3.0, "original")])
def test_the_original_weights_are_recommended_unless_the_new_are_clearly_better(after_mm, file):
    assert PersonaliseResult("cvae", 2.0, after_mm, 9.0, "").recommended_weights == f"{file}.safetensors"
