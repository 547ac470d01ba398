"""ONNX Runtime session creation, shared by the encoder and the networks."""

from collections.abc import Sequence
from pathlib import Path

import onnxruntime

CPU_PROVIDER = "CPUExecutionProvider"


def create_session(
    graph_path: Path, providers: Sequence[str] = (CPU_PROVIDER,), thread_count: int = 1
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 3  # suppresses a warning for each initializer that quantization left unused
    # Spin-waiting worker threads would keep a core busy between inferences.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(graph_path, options, providers)
