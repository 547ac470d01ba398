"""Gradient updates of the shared network, and synchronization of its replicas."""

import math

import torch
from torch import Tensor

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.networks.base import Network
from nav_rl_ros.training.state import TrainingState

ADAPT_GROWTH_FACTOR = 1.25  # `Network.adapt` is called again once the node count grows by this factor.


def update_network(state: TrainingState, loss: Tensor, network: Network) -> None:
    """Backpropagate `loss` through `network`, which may be a worker's copy, and step the shared one."""
    if not loss.requires_grad:  # An imitation batch with no known path between any pair.
        return
    if not math.isfinite(loss_value := loss.item()):
        raise NavError(f"the loss is {loss_value} at frame {state.frame_count}: try a lower --learning-rate")
    network.zero_grad()
    loss.backward()
    if state.settings.optimiser == "adam":
        gradients = [local.grad for local in network.parameters() if local.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        if norm > (max_norm := state.settings.gradient_clip):  # Otherwise skip a pass over the gradients.
            torch.nn.utils.clip_grads_with_norm_(network.parameters(), max_norm, norm, foreach=True)
    with state.lock:
        for shared, local in zip(state.network.parameters(), network.parameters(), strict=True):
            shared.grad = local.grad
        state.optimizer.param_groups[0]["lr"] = state.settings.learning_rate * (1 - state.progress)
        state.optimizer.step()
        state.update_count += 1
        state.metrics["loss"] = loss_value
        adapt_network(state)


def adapt_network(state: TrainingState) -> None:
    node_count, features = state.state_graph.node_count, state.state_graph.features
    if node_count > ADAPT_GROWTH_FACTOR * state.adapted_node_count:
        state.network.adapt(
            state.to_tensor(features[:node_count]), state.to_tensor(features[state.all_targets])
        )
        state.adapted_node_count = node_count


def sync_network(state: TrainingState, replica: Network) -> None:
    """Copy the shared weights to a worker's or target network. Lock-free, so workers never block."""
    if replica is state.network:
        return
    with torch.no_grad():
        torch._foreach_copy_(
            [*replica.parameters(), *replica.buffers()],
            [*state.network.parameters(), *state.network.buffers()],
        )
