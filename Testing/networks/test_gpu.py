"""The GPU against the CPU. Those of the default registration are in Testing/registration."""

import numpy as np
import pytest
import torch

from motionmodel.device import choose_device
from motionmodel.imaging import Series
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import fit
from motionmodel.networks import base
from motionmodel.networks.registering import register_by_network
from motionmodel.phantom import INHALE, Phantom, breathing
from motionmodel.training.jobs import train_on
from motionmodel.training.recipe import recipe_for
from Testing.training.cohorts import TINY, block_subject

GPU = str(choose_device())
pytestmark = pytest.mark.skipif(GPU == "cpu", reason="no usable GPU")


@pytest.fixture(scope="module")
def phantom():
    return Phantom(0, spacing_mm=5.0)


def test_the_network_registers_as_on_the_cpu(phantom):
    pair = (phantom.volume(), phantom.volume(INHALE))
    on_cpu, on_gpu = (register_by_network(*pair, device=device).vectors for device in ("cpu", GPU))
    assert np.linalg.norm(on_cpu - on_gpu, axis=-1).mean() < 0.1


@pytest.mark.parametrize("name", ["autoencoder", "cvae", "cvae-transformer", "refiner", "ultrasound"])
def test_each_network_tracks_as_on_the_cpu(name, phantom):
    times, model = 0.45 * np.arange(6), fit([Series([phantom.volume()])])
    cine = phantom.cine(times, breathing(times), phantom.plane("sagittal", 4.0))
    on_cpu, on_gpu = (
        track(cine, model, phantom.landmarks, (), [450], method=name, device=device).trajectories(450).positions
        for device in ("cpu", GPU)
    )
    assert np.abs(on_cpu - on_gpu).max() < 0.2


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.05), ("mixed", 0.15)])
@pytest.mark.parametrize("name", ["autoencoder", "cvae"])
def test_training_follows_the_cpus_curves(name, precision, tolerance, tmp_path):
    subjects, curves = [block_subject(tmp_path / str(seed), seed) for seed in range(2)], []
    for number, (device, own) in enumerate((("cpu", "float32"), (GPU, precision))):
        recipe = recipe_for(name, {"steps": 20, "batch": 4, "check_every": 5, "checked_samples": 4, "precision": own})
        torch.manual_seed(0)
        network = base.build(name, "small", TINY).to(device)
        points = train_on(network, subjects[:1], subjects[1:], recipe, tmp_path / f"run{number}")
        curves.append([point.training_loss for point in points])
    assert curves[1] == pytest.approx(curves[0], rel=tolerance)
