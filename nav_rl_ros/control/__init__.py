"""Base control and safety. This package imports neither torch nor ONNX Runtime."""
