"""Input and output dimensions of a lattice network. Model configs use them without importing torch."""

from typing import Literal, NamedTuple

# The first network output is policy logits, Q-values, or the advantages of a dueling head.
Head = Literal["policy", "q", "dueling"]


class Shape(NamedTuple):
    features: int  # feature size of one frame
    history: int  # frame stack length
    motions: int
    scenes: int
    targets: int = 0  # fixed target count over all scenes
