"""Image features, ONNX inference, camera geometry and sensor synchronization."""
