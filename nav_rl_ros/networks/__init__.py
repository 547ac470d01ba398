"""Torch modules and their ONNX export."""
