import numpy as np
import pytest
import torch
from lattice_harness import make_small_room, make_training_state

from nav_rl_ros.core.pose import Pose
from nav_rl_ros.training.cached_forward import make_cached_forward
from nav_rl_ros.training.cached_linear import CachedLinear
from nav_rl_ros.training.forward import compute_outputs


@pytest.mark.parametrize(("network", "algo"), [("siamese", "a3c"), ("siamese-one-head", "dqn")])
def test_cached_forward_matches_uncached_outputs_and_gradients(network, algo):
    state = make_training_state([make_small_room()] * 2, network=network, algo=algo, history=4)
    rng = np.random.default_rng(0)
    for node_id in range(12):
        state.state_graph.add_node(node_id % 2, Pose(node_id), rng.random(state.network_shape.features))
    forward = make_cached_forward(state, state.network, algo == "dqn")
    observations = rng.integers(12, size=(9, 4))
    with torch.no_grad():
        for goals in (np.arange(9) % 3, np.arange(9)[::-1] % 3, np.arange(9) % 3 + 1):
            torch.testing.assert_close(
                forward(observations, goals), compute_outputs(state, state.network, observations, goals)
            )
    losses = [
        logits.mean() + values.square().sum()
        for logits, values in (
            forward(observations, goals),
            compute_outputs(state, state.network, observations, goals),
        )
    ]
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, list(state.network.parameters())) for loss in losses)
    )


@pytest.mark.parametrize("history_length", [1, 4])
def test_cached_linear_matches_linear_across_updates(history_length):
    torch.manual_seed(0)
    features, layer, requested_ids = torch.randn(30, 24), torch.nn.Linear(24 * history_length, 32), []
    for stacks in np.random.default_rng(0).integers(30, size=(3, 20, history_length)):
        cached_layer = CachedLinear(
            layer, history_length, lambda node_ids: requested_ids.extend(node_ids) or features[node_ids]
        )
        with torch.no_grad():  # As during a rollout.
            for stack_count in (1, 11, 20):
                cached_layer(stacks[:stack_count])
        requested_ids.clear()
        actual, expected = cached_layer(stacks), layer(features[stacks].flatten(1))
        assert not requested_ids
        torch.testing.assert_close(actual, expected)
        # Two calls in one loss must not share a gradient buffer.
        (actual.sin().sum() + cached_layer(stacks[:5]).sum()).backward()
        (expected_gradient,) = torch.autograd.grad(expected.sin().sum() + expected[:5].sum(), layer.weight)
        torch.testing.assert_close(layer.weight.grad, expected_gradient, rtol=1e-4, atol=1e-4)
        layer.weight.detach().sub_(0.01 * expected_gradient)
