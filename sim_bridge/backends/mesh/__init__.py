"""The embedded simulator: a glTF file or a built-in room, rendered on the CPU."""

from sim_bridge.backends.mesh.simulator import MeshSimulator

__all__ = ["MeshSimulator"]
