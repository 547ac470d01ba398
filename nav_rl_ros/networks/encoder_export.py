"""Write an encoder's ONNX graph. `ensure_encoder_exported` runs this module in a subprocess."""

import sys
from pathlib import Path

from nav_rl_ros.core.encoder_spec import EncoderSpec
from nav_rl_ros.core.errors import format_single_line
from nav_rl_ros.networks.quantization.calibration import quantize_graph
from nav_rl_ros.networks.resnet_graph import build_resnet_graph, load_resnet_weights
from nav_rl_ros.storage.atomic import atomic_write


def export_encoder(spec: EncoderSpec, source: str, output_path: Path) -> None:
    """Write the graph of `spec`, with the weights of the Hub model or directory `source`."""
    # Load first: `atomic_write` would report a failed download as a write error.
    if spec.is_default_model:
        graph = build_resnet_graph(spec, load_resnet_weights(source, spec.revision))
        serialized_graph, is_convolutional = graph.SerializeToString(), True
    else:
        # Imported lazily: a robot has neither torch nor transformers.
        from nav_rl_ros.networks.transformers_export import export_transformers_model

        serialized_graph, is_convolutional = export_transformers_model(spec, source)
    with atomic_write(output_path) as temporary_path:
        temporary_path.write_bytes(serialized_graph)
        if spec.precision == "int8":
            quantize_graph(temporary_path, spec.size, is_convolutional)


if __name__ == "__main__":
    try:
        export_encoder(EncoderSpec.model_validate_json(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
    except Exception as error:  # the parent process reports the last line of stderr
        sys.exit(f"{type(error).__name__}: {format_single_line(error)[:200]}")
