import pkgutil
from functools import partial

import pytest
import torch
from torch.utils.data import default_collate

from motionmodel.networks import base
from motionmodel.networks.blocks import ready_to_track
from motionmodel.networks.catalogue import NETWORKS
from motionmodel.training.loop import Samples, Trainer, evaluate
from motionmodel.training.recipe import recipe_for
from Testing.training.cohorts import TINY, block_subject

MOTION = ["autoencoder", "cvae", "cvae-gru", "cvae-conv3d", "cvae-transformer", "refiner", "ultrasound"]


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    return [block_subject(folder / str(seed), seed) for seed in range(3)]


def samples_of(network, subjects, seed=0, reuse=1):
    make = partial(pkgutil.resolve_name(NETWORKS[network.method].sampler), config=network.config)
    return Samples(make, subjects, (seed,), reuse)


def batch_of(network, subjects):
    return default_collate([samples_of(network, subjects)[number] for number in range(2)])


@pytest.mark.parametrize("name", [name for name in MOTION if name != "refiner"] + ["registration"])
def test_each_network_learns_from_nothing_to_beat_any_constant_field_on_an_unseen_subject(name, subjects, tmp_path):
    torch.manual_seed(0)
    network = base.build(name, "small", {"grid": [16] * 3} if name == "registration" else TINY)
    recipe = recipe_for(name, {"steps": 100, "batch": 4, "checked_samples": 4})
    unseen = samples_of(network, subjects[2:], 1)
    Trainer(network, samples_of(network, subjects[:2], reuse=3), unseen, recipe, tmp_path, {}).train()
    fields = torch.stack([unseen[number]["fields"] for number in range(32)])
    constant = (fields - fields.median(0).values).norm(dim=2).mean()
    assert evaluate(network, unseen, 32, 32)["error_mm"] < 0.9 * constant


def test_the_refiner_learns_to_enlarge_a_field_that_is_too_small_and_only_near_its_targets(subjects):
    torch.manual_seed(0)
    network = base.build("refiner", "small", TINY | {"box_mm": [20.0] * 3, "frame_skip": False}).eval()
    network.decoder.decoder.blocks[-1].bias.data[2] = 0.5
    batch = batch_of(network, subjects) | {"targets": torch.zeros(2, 1, 3)}
    batch["fields"] = torch.zeros_like(batch["fields"]).index_fill(2, torch.tensor(2), 8.0)
    optimiser = torch.optim.Adam(network.gate.parameters(), 0.01)
    for _ in range(40):
        optimiser.zero_grad()
        network.losses(batch, "gate")["loss"].backward()
        optimiser.step()
    field = network.predict(batch, network.anatomy(batch))[0, 0, 2].detach()
    assert (field[4, 4, 4], field[0, 0, 0]) == pytest.approx((8.0, 5.0), abs=0.5)


@pytest.mark.parametrize("name", [*MOTION, "registration"])
def test_each_papers_configuration_takes_a_training_step_in_every_stage(name, subjects):
    shrunk = {"latent": 96, "hidden": 96} if name == "ultrasound" else {}
    network = base.build(name, "paper", ({"grid": [16] * 3} if name == "registration" else TINY) | shrunk)
    batch = batch_of(network, subjects)
    for stage in network.stages:
        network.zero_grad()
        network.losses(batch, stage.name)["loss"].backward()
        for part, module in network.named_children():
            if part in stage.trains or not (stage.trains or part in network.pretrained):
                assert 0 < sum(p.grad.abs().sum() for p in module.parameters() if p.grad is not None) < torch.inf


def test_the_cvaes_loss_adds_the_weighted_divergence_of_its_posterior(subjects):
    network = base.build(
        "cvae", "small", TINY | {"latent": 2, "divergence_weight": 0.1, "organ_weight": 0}
    ).requires_grad_(False)
    network.posterior.weight.zero_()
    network.posterior.bias.copy_(torch.tensor([3.0, 0, 0, 0]))
    losses = network.losses(batch_of(network, subjects), "")
    assert float(losses["loss"] - losses["error_mm"]) == pytest.approx(0.1 * 3**2 / 2, abs=1e-4)


def test_the_autoencoders_stages_weigh_the_distance_between_codes(subjects):
    network = base.build("autoencoder", "small", TINY | {"organ_weight": 0}).requires_grad_(False)
    for layer, code in ((network.motion.code, 1.0), (network.surrogate.codes, 4.0)):
        layer.weight.zero_()
        layer.bias.fill_(code)
    first, second, joint = (network.losses(batch_of(network, subjects), stage.name) for stage in network.stages)
    assert first["loss"] == first["error_mm"]
    assert second["loss"] == 9
    assert float(joint["loss"] - joint["error_mm"]) == pytest.approx(0.01 * 9, abs=1e-4)


def test_the_transformer_forecasts_without_the_future_frames_that_taught_its_prior(subjects):
    network = base.build("cvae-transformer", "small", TINY).requires_grad_(False)
    batch = batch_of(network, subjects)
    other = batch | {"future": batch["future"].flip(2)}
    assert network.losses(batch, "")["loss"] != network.losses(other, "")["loss"]
    assert network.eval().losses(batch, "")["loss"] == network.losses(other, "")["loss"]


@pytest.mark.parametrize("name", ["cvae-conv3d", "ultrasound"])
def test_getting_ready_to_track_leaves_the_fields_as_they_were(name, subjects):
    network = base.load_method(name)
    batch = batch_of(network, subjects)
    before = network.predict(batch, network.anatomy(batch))
    ready_to_track(network)
    assert torch.allclose(network.predict(batch, network.anatomy(batch)), before, atol=1e-3)
