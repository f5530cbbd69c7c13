import json

import numpy as np
import pytest

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Series, Volume
from motionmodel.io.images import write_series
from motionmodel.io.models import write_model
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import fit, model_from_fields
from motionmodel.networks import base
from motionmodel.networks.catalogue import weights_file
from motionmodel.phantom import INHALE, Breath, Phantom, breathing
from motionmodel.training.jobs import train
from motionmodel.training.personalising import personalise
from motionmodel.training.recipe import recipe_for
from motionmodel.workflows.training import PersonaliseResult
from Testing.tracking.scenarios import truth
from Testing.training.cohorts import GRID, sliding_block


def true_error(cine, model, landmarks, true, weights):
    positions = track(cine, model, landmarks, method="cvae", weights=weights).trajectories().positions
    return np.linalg.norm(positions - true, axis=-1).mean()


def test_a_cine_alone_lowers_the_true_error_of_later_breaths_and_the_original_weights_stay(cli, tmp_path):
    phantom, times = Phantom(0, amplitude_mm=28, spacing_mm=5.0), 0.45 * np.arange(60)
    breaths = [Breath(breath.depth, breath.hysteresis, chest=2.5) for breath in breathing(times)]
    cine, model = phantom.cine(times, breaths, phantom.plane("sagittal", 4.0)), fit([Series([phantom.volume()])])
    write_series(tmp_path / "cine.seq.nrrd", Series(cine.images[:50], times[:50]))
    write_model(tmp_path / "model", model)
    command = ("personalise", tmp_path / "cine.seq.nrrd", "--steps", 40, "--out", tmp_path / "out")
    assert "--model" in cli(*command, status=2)
    said = cli(*command, "--model", tmp_path / "model")

    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["verdict"] in " ".join(said.split())
    assert summary["after_mm"] < summary["before_mm"] < summary["unmoved_mm"]
    assert (tmp_path / "out/original.safetensors").read_bytes() == weights_file("cvae").read_bytes()
    later, true = Series(cine.images[50:], times[50:]), truth(phantom, breaths[50:])
    before, after = (true_error(later, model, phantom.landmarks, true, weights) for weights in (None, tmp_path / "out"))
    assert after < 0.85 * before


@pytest.fixture(scope="module")
def pair():
    """A model of a deep chest breather's exhale and inhale, and a cine of other breaths with their truth."""
    phantom, times = Phantom(0, amplitude_mm=28, spacing_mm=5.0), 0.9 * np.arange(20)
    field = phantom.forward_field(Breath(1.0, chest=2.5), phantom.grid.with_spacing(10.0))
    breaths = [Breath(breath.depth, breath.hysteresis, chest=2.5) for breath in breathing(times)]
    cine = phantom.cine(times, breaths, phantom.plane("sagittal", 3.0))
    return model_from_fields(phantom.volume(), [field]), cine, phantom.landmarks, truth(phantom, breaths)


def test_a_pair_model_alone_lowers_the_true_error_and_no_gain_is_claimed_for_it(pair, cli, tmp_path):
    model, cine, landmarks, true = pair
    write_model(tmp_path / "model.nrrd", model)
    said = cli("personalise", tmp_path / "model.nrrd", "--steps", 8, "--out", tmp_path / "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert "no gain on the patient is claimed" in said
    assert "Default method" in said
    assert summary["after_mm"] < summary["before_mm"]
    assert (summary["real_images"], summary["recommended"], summary["recommended_method"]) == (0, "original", "default")
    before, after = (true_error(cine, model, landmarks, true, weights) for weights in (None, tmp_path / "out"))
    assert after < 0.8 * before
    with pytest.raises(InputError, match="one patient's own motion"):
        train("cvae", tmp_path / "other", recipe=recipe_for("cvae", {"start": str(tmp_path / "out")}))


def test_no_steps_are_no_gain_on_a_cine_where_a_few_steps_are(pair):
    model, cine, *_ = pair
    none, few = (personalise(base.load_method("autoencoder"), None, model, steps=n, check_on=cine)[0] for n in (0, 8))
    assert (none.helped, none.after_mm, none.real_images) == (False, none.before_mm, len(cine))
    assert few.helped


def test_a_4d_image_of_noise_is_no_gain():
    rng = np.random.default_rng(0)
    noise = Series([Volume(rng.uniform(500, 1500, GRID.shape).astype(np.float32), GRID) for _ in range(8)])
    found = personalise(base.load_method("cvae"), noise, steps=8)[0]
    assert (found.helped, found.recommended_method) == (False, "default")


def test_a_4d_image_lowers_the_error_in_the_phases_left_out():
    comparison, curves = personalise(base.load_method("autoencoder"), sliding_block(), steps=30)
    assert comparison.after_mm < 0.7 * comparison.before_mm
    assert curves[-1].step == 30


def test_ultrasound_learns_from_a_model():
    phantom = Phantom(1, "ultrasound")
    grid = Grid.centred((48,) * 3, 4.0, phantom.tumour.centroid)
    model = model_from_fields(phantom.volume(grid=grid), [phantom.forward_field(INHALE, grid.with_spacing(10.0))])
    found = personalise(base.load_method("ultrasound"), None, model, steps=30)[0]
    assert found.after_mm < found.before_mm < found.unmoved_mm


TIMES = 0.25 * np.arange(96)
DEPTHS = 1 - np.cos(np.pi * TIMES / 2)
BEFORE = 1 + DEPTHS
WANDER = np.repeat([1.5, -0.9, 1.3, -0.7, 1.5, -0.6], 16)


def verdict(after, default=0.5, unmoved=9.0, real=True, frames=slice(None)):
    errors = {"original": BEFORE, "personalised": after, "default": default, "unmoved": unmoved}
    errors = {name: np.broadcast_to(values, TIMES.shape)[frames] for name, values in errors.items()}
    return PersonaliseResult.of("cvae", errors, TIMES[frames], DEPTHS[frames], "", real)


@pytest.mark.parametrize(
    "found",
    [
        pytest.param(verdict(0.92 * BEFORE), id="slight"),
        pytest.param(verdict(BEFORE - WANDER), id="within the noise between breaths"),
        pytest.param(verdict(np.where(DEPTHS > 1.6, 1.1, 0.2) * BEFORE), id="worse in deep breaths"),
        pytest.param(verdict(0.5 * BEFORE, frames=slice(16)), id="one breath"),
        pytest.param(verdict(0.5 * BEFORE, unmoved=1.0), id="no better than no motion"),
        pytest.param(verdict(0.1 * BEFORE, real=False), id="simulated"),
    ],
)
def test_a_lower_mean_is_not_enough_to_be_called_a_gain(found):
    assert found.after_mm < 0.95 * found.before_mm
    assert (found.recommended_weights, found.recommended_method) == ("original.safetensors", "default")
    assert "helped" not in found.verdict


@pytest.mark.parametrize(("default", "method"), [(0.5, "default"), (1.05, "default"), (2.0, "cvae")])
def test_a_network_that_gained_is_recommended_only_if_it_also_beats_the_default(default, method):
    found = verdict(0.5 * BEFORE, default)
    assert (found.recommended_weights, found.recommended_method) == ("weights.safetensors", method)
    assert (found.after_mm, found.deep_after_mm) == pytest.approx((1.0, 1.44), abs=0.02)
