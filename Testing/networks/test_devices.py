"""What a GPU would object to, found without one."""

import pytest
import torch

from motionmodel.device import gpu_memory
from motionmodel.errors import InputError
from motionmodel.imaging import Grid
from motionmodel.io.images import write_volume
from motionmodel.methods.cine import track
from motionmodel.networks import base, devices
from motionmodel.networks.blocks import ready_to_track
from motionmodel.networks.catalogue import NETWORKS
from motionmodel.networks.inputs import TensorImage, points_of
from motionmodel.networks.motion import MotionNetwork
from Testing.networks.test_learning import batch_of
from Testing.tracking import studies
from Testing.training.cohorts import block_subject, sliding_block


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    return [block_subject(tmp_path_factory.mktemp("blocks") / "0")]


@pytest.fixture(params=NETWORKS)
def network(request):
    torch.manual_seed(0)
    return base.build(request.param)


def test_a_network_makes_its_tensors_where_its_inputs_are_and_none_in_double_precision(network, subjects):
    batch = batch_of(network, subjects)
    assert torch.float64 not in {tensor.dtype for tensor in (*batch.values(), *network.state_dict().values())}
    # A tensor that names no device now has no data, and cannot meet the others: as between a CPU and a GPU.
    with torch.device("meta"):
        results = [network.losses(batch, stage.name)["loss"] for stage in network.stages]
        results.append(network.eval().losses(batch, network.stages[-1].name)["loss"])
        if isinstance(network, MotionNetwork):
            one = {name: tensor[:1] for name, tensor in batch.items()}
            ready_to_track(network)
            results.append(network.sample(one, network.anatomy(one), 2))
    assert {(result.device.type, result.dtype) for result in results} == {("cpu", torch.float32)}


def test_mixed_precision_gives_nearly_the_same_loss(network, subjects):
    batch, stage = batch_of(network, subjects), network.stages[-1].name
    exact = network.losses(batch, stage)["loss"].item()
    with torch.autocast("cpu", torch.bfloat16):
        mixed = network.losses(batch, stage)["loss"]
    mixed.backward()
    assert mixed.item() == pytest.approx(exact, rel=0.02)


def test_mixed_precision_does_not_round_positions_far_from_the_origin():
    grid = Grid.centred((8, 8, 8), 3.0, (40.0, -200.0, -1100.0))
    points = points_of(grid)
    with torch.autocast("cpu", torch.bfloat16):
        heights = TensorImage(points[None, ..., 2], grid).at(points)
    assert torch.allclose(heights[0], points[..., 2], atol=0.01)


def test_an_in_plane_network_passes_over_an_apple_gpu_that_lacks_its_operators(monkeypatch):
    monkeypatch.setattr(devices, "choose_device", lambda name: torch.device("mps"))
    monkeypatch.setattr(devices, "_agrees_with_cpu", lambda device: False)
    assert devices.network_device().type == "cpu"
    with pytest.raises(InputError, match="Apple GPUs"):
        track(studies.cine(), method="msed-st", device="mps")


def test_the_trial_of_a_device_passes_one_that_works_and_fails_one_that_cannot_compute():
    with torch.inference_mode():
        assert devices._agrees_with_cpu(torch.device("cpu"))
    assert not devices._agrees_with_cpu(torch.device("meta"))


@pytest.mark.parametrize("command", ["fit", "register"])
def test_a_full_gpu_in_registration_gets_a_message_and_leaves_no_file(command, cli, monkeypatch, tmp_path):
    def full(*_, **__):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory.")

    files = [tmp_path / "exhale.nrrd", tmp_path / "inhale.nrrd"]
    for file, volume in zip(files, sliding_block().images[::3], strict=True):
        write_volume(file, volume)
    monkeypatch.setattr(torch.nn.functional, "grid_sample", full)
    said = cli(command, *files, "--out", tmp_path / "out.nrrd", status=2)
    assert "The GPU's memory is full" in said
    assert "--device" in said
    assert not (tmp_path / "out.nrrd").exists()


def test_a_full_apple_gpu_gets_the_same_message_as_any_other():
    with pytest.raises(InputError, match="memory is full"), gpu_memory():
        raise RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB)")
    with pytest.raises(RuntimeError, match="shape"), gpu_memory():
        raise RuntimeError("shape mismatch")
