"""Conversion of a network's two outputs to logits and values, so that any network fits any algorithm."""

from torch import Tensor

from nav_rl_ros.core.network_shape import Head
from nav_rl_ros.networks.base import Network

# Q-value difference per logit. A wrong action loses only a few hundredths of the return, and the imitation
# loss needs a peaked distribution.
TEMPERATURE = 0.02


def compute_logits_and_values(
    network: Network, views: Tensor, goals: Tensor, scenes: Tensor, head: Head
) -> tuple[Tensor, Tensor]:
    return convert_head_outputs(*network.decide(views, goals, scenes), head)


def convert_head_outputs(action_outputs: Tensor, values: Tensor, head: Head) -> tuple[Tensor, Tensor]:
    """Return logits and state values. For a Q or dueling `head`, these are Q / TEMPERATURE and max Q."""
    if head == "policy":
        return action_outputs, values
    q_values = (
        action_outputs
        if head == "q"
        else values[:, None] + action_outputs - action_outputs.mean(dim=1, keepdim=True)
    )
    return q_values / TEMPERATURE, q_values.amax(dim=1)
