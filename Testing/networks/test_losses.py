"""Each loss and block against a value worked out another way."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy import integrate, ndimage, stats

from motionmodel.imaging import Grid, Volume
from motionmodel.networks import losses
from motionmodel.networks.frames import FrameEncoder, correlations
from motionmodel.networks.motion import Objective, reconstruction
from motionmodel.networks.recurrent import ConvLstm
from motionmodel.networks.refiner import AttentionGate
from motionmodel.networks.speckle import cone_mask, despeckled
from motionmodel.networks.transformer import positions_3d


def random(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape, np.float32))


@pytest.mark.parametrize("shape", [(7, 8), (5, 6, 7)])
def test_local_ncc_is_the_mean_squared_pearson_correlation_of_the_windows(shape):
    first = random(*shape)
    second = random(*shape, seed=1) - first
    windows = [tuple(slice(max(i - 2, 0), i + 3) for i in index) for index in product(*map(range, shape))]
    expected = np.mean([stats.pearsonr(first[w].flatten(), second[w].flatten())[0] ** 2 for w in windows])
    assert float(losses.local_ncc(first[None, None], second[None, None], 5)) == pytest.approx(expected, abs=1e-4)


def test_the_masked_squared_error_ignores_what_lies_outside_the_cone():
    first, second, cone = torch.tensor([[[[1.0, 2, 99]]], [[[0, 5, 0]]], [[[1, 1, 0]]]])[:, None]
    assert float(losses.dissimilarity(first, second, "mse", cone)) == (1 + 9) / 2


def test_diffusion_of_a_shear_is_its_squared_slope_shared_among_components_and_axes():
    field = torch.zeros(1, 3, 4, 5, 6)
    field[0, 1] = 0.3 * torch.arange(6)
    assert float(losses.diffusion(field)) == pytest.approx(0.3**2 / 9)


@pytest.mark.parametrize("other", [None, (0.4, -0.7)])
def test_the_divergence_is_its_integral(other):
    p, q = (stats.norm(mean, np.exp(log_variance / 2)) for mean, log_variance in ((-0.8, 0.5), other or (0, 0)))
    expected = integrate.quad(lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), -15, 15)[0]
    second = other and torch.tensor([other]).repeat_interleave(2, 1)
    found = losses.gaussian_divergence(torch.tensor([[-0.8, -0.8, 0.5, 0.5]]), second)
    assert float(found) == pytest.approx(2 * expected, rel=1e-5)


def test_warping_agrees_with_scipy():
    image, field = random(5, 6, 7), 1.5 * random(3, 5, 6, 7, seed=1)
    expected = ndimage.map_coordinates(image, np.indices(image.shape) + field.numpy()[::-1], order=1, mode="nearest")
    assert np.allclose(losses.warp(image[None, None], field[None])[0, 0], expected, atol=1e-5)


def test_the_reconstruction_loss_adds_its_terms_with_the_field_in_voxels():
    ramp = torch.arange(8.0).expand(1, 1, 4, 4, 8)
    field = torch.zeros(1, 1, 3, 4, 4, 8)
    field[:, :, 0], field[:, :, 1] = 3.0, 4.0
    batch = {
        "reference": ramp,
        "volumes": ramp[:, None],
        "fields": torch.zeros_like(field),
        "spacing": torch.tensor([[1.5, 9, 9]]),
        "weights": (ramp < 6).float(),
    }
    found = reconstruction(field, batch, Objective("mse", similarity_weight=0.5, smoothness=7.0, field_weight=0.1))
    assert float(found["loss"]) == pytest.approx(0.5 * 2**2 + 0.1 * 5, abs=1e-4)


def test_the_convolutional_lstm_of_one_pixel_is_torchs_lstm():
    ours, theirs = ConvLstm(3, 4), torch.nn.LSTMCell(3, 4, bias=False)
    order = torch.arange(16).view(4, 4)[[0, 1, 3, 2]].flatten()
    with torch.no_grad():
        ours.gates.bias.zero_()
        ours.gates.weight[:, :, 1, 1] = torch.cat([theirs.weight_ih, theirs.weight_hh], 1)[order]
        first, second = random(2, 2, 3)
        found = ours(second[..., None, None], ours(first[..., None, None]))[0]
        assert torch.allclose(found[..., 0, 0], theirs(second, theirs(first))[0], atol=1e-6)


def test_positions_are_encoded_by_sines_and_cosines_of_each_axis():
    expected = [f(place / scale) for place in (2, 1, 3) for scale in (1, 100) for f in (np.sin, np.cos)]
    assert np.allclose(positions_3d(3, 2, 4, 12)[2, 1 * 4 + 3], expected, atol=1e-6)


def test_the_gate_starts_as_no_change_and_can_enlarge_or_shrink():
    gate, inputs = AttentionGate(2, 3, 4).requires_grad_(False), (random(1, 2), random(1, 3, 2, 2, 2))
    assert (gate(*inputs) == 1).all()
    gate.weigh.bias.copy_(torch.tensor([np.log(3), 0, -np.log(3)]))
    assert torch.allclose(gate(*inputs)[0, :, 0, 0, 0], torch.tensor([1.5, 1.0, 0.5]))


def test_the_correlation_peaks_at_the_true_shift_even_in_the_opposite_contrast():
    reference = losses.local_mean(random(1, 1, 48, 48), 3)
    scores = correlations(-reference.roll((-5, 1), (2, 3)), reference, torch.ones_like(reference))[0, 0, :, 5, 5]
    assert (2 * FrameEncoder(48, [8], [1], True, 1).shifts[scores.argmax()]).tolist() == [-1, 5]
    assert scores.max() == pytest.approx(1, abs=0.02)


def test_despeckling_smooths_speckle_and_keeps_an_edge():
    clean = np.broadcast_to(np.where(np.arange(40) < 20, 0.2, 0.8), (1, 40, 40)).astype(np.float32)
    noisy = clean + 0.06 * np.sqrt(clean) * random(1, 40, 40).numpy()
    filtered = despeckled(noisy)
    assert np.std(filtered - clean) < 0.5 * np.std(noisy - clean)
    assert filtered[..., 20].mean() - filtered[..., 19].mean() > 0.55


@pytest.mark.parametrize("surround", [0, 90])
def test_the_cone_is_found_on_a_black_or_grey_surround(surround):
    row, column = np.mgrid[:80, -50:50]
    cone = (np.abs(column) < 0.7 * row) & (np.hypot(row, column) < 70)
    data = np.where(cone, np.random.default_rng(0).uniform(0, 255, cone.shape), surround)
    found = cone_mask(Volume(data[None], Grid.build((100, 80, 1), 2.0))).data[0]
    assert np.mean(found != cone) < 0.01
