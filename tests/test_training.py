import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from interp import InterpError
from interp.training import Batches, seeded, train

with seeded(1):
    X = torch.randn(50, 4)
Y = X @ torch.tensor([[1.0], [-2.0], [0.5], [0.0]])


def network():
    with seeded(0):
        model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Dropout(0.1))
        model.append(nn.Linear(16, 1))[0].requires_grad_(False)
    return model


def fit(model, steps=60, stop=None, **options):
    order, seen = Batches(len(X), 10), []

    def loss(step):
        if step == stop:
            raise KeyboardInterrupt
        seen.append(step)
        rows = order[step]
        return {"error": (model(X[rows]) - Y[rows]).square().mean(), "size": 1e-4 * model[1].weight.norm()}

    return train(model, loss, steps, rate=0.05, save_seconds=0, **options), seen


def test_training_lowers_the_loss_and_leaves_frozen_weights_and_the_callers_seed():
    model, before = network(), torch.get_rng_state()
    history, _ = fit(model)
    assert list(history) == ["error", "size"]
    assert history["error"][-10:].mean() < history["error"][:5].mean() / 4
    assert torch.equal(model[0].weight, network()[0].weight)
    assert torch.equal(torch.get_rng_state(), before)
    assert not model.training


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    whole, path = network(), tmp_path / "model.safetensors"
    expected, _ = fit(whole, 20)
    with pytest.raises(KeyboardInterrupt):
        fit(network(), 20, stop=13, checkpoint=path)
    for left in (list(range(13, 20)), []):
        model = network()
        history, seen = fit(model, 20, checkpoint=path)
        assert seen == left
        assert history.equals(expected)
        torch.testing.assert_close(model.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_a_checkpoint_of_another_run_or_a_damaged_one_is_refused_and_kept(tmp_path):
    path = tmp_path / "model.safetensors"
    fit(network(), 2, checkpoint=path, key="these data")
    whole = path.read_bytes()
    with pytest.raises(InterpError, match="other settings"):
        fit(network(), 2, checkpoint=path, key="those data")
    assert path.read_bytes() == whole
    with safe_open(path, "pt") as file:
        save_file(load_file(path), tmp_path / "newer", file.metadata() | {"format": "2"})
    with pytest.raises(InterpError, match="newer interp"):
        fit(network(), 2, checkpoint=tmp_path / "newer", key="these data")
    path.write_bytes(whole[:-9])
    with pytest.raises(InterpError, match="damaged"):
        fit(network(), 2, checkpoint=path, key="these data")


def test_a_loss_that_is_not_finite_never_reaches_the_weights():
    model = network()
    with pytest.raises(InterpError, match="not finite at step 0"):
        train(model, lambda step: model(X).sum() * torch.inf, 3)
    assert torch.equal(model[1].weight, network()[1].weight)


def test_each_epoch_has_every_example_once_in_a_new_order_and_like_lengths_together():
    lengths = np.random.default_rng(0).integers(10, 1000, 203)
    order = Batches(203, 4, seed=3, lengths=lengths)
    first, second = ([order[e * order.per_epoch + n] for n in range(order.per_epoch)] for e in (0, 1))
    assert sorted(np.concatenate(first)) == sorted(np.concatenate(second)) == list(range(203))
    assert not np.array_equal(np.concatenate(first), np.concatenate(second))
    assert np.array_equal(order[5], first[5])
    assert sum(len(rows) * lengths[rows].max() for rows in first) < 1.15 * lengths.sum()
