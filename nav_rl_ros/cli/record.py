"""nav-rl record"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from nav_rl_ros.cli.options import add_settings_options, get_overrides
from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.encoder_spec import ZHU2017_ENCODER
from nav_rl_ros.core.paths import expand_user
from nav_rl_ros.core.recording import Recording, write_recording
from nav_rl_ros.core.simulator import Simulator
from nav_rl_ros.storage.atomic import check_overwrite_allowed
from sim_bridge.backends import open_scene
from sim_bridge.settings import SIMULATOR_OPTIONS, BridgeSettings


class _LazyFrames(Sequence[Image]):
    """Renders each lattice state on access, so that only compressed frames accumulate in memory."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator

    def __len__(self) -> int:
        return len(self._simulator.lattice)

    def __getitem__(self, state: Any) -> Any:
        return self._simulator.render(self._simulator.lattice.poses[state])

    def __iter__(self) -> Iterator[Image]:
        return (self[state] for state in tqdm(range(len(self)), "recording", unit="view"))


@click.command()
@click.option(
    "--out",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The .h5 file to write.",
)
@click.option("--overwrite", is_flag=True, help="Overwrite the --out file if it exists.")
@click.option(
    "--no-features", is_flag=True, help="Omit resnet_feature, which only the code of Zhu et al. reads."
)
@add_settings_options(BridgeSettings, "scene", *SIMULATOR_OPTIONS)
def command(output_path: Path, overwrite: bool, no_features: bool, **options: Any) -> None:
    """Render and store every lattice state of a simulated scene. The file can then be used as a scene."""
    settings, output_path = BridgeSettings.from_values(get_overrides(options)), expand_user(output_path)
    if output_path.suffix.lower() not in (".h5", ".hdf5"):
        raise click.BadParameter(
            f"{output_path} must end in .h5, which identifies a recording", param_hint="--out"
        )
    check_overwrite_allowed(output_path, overwrite)
    with closing(open_scene(settings.scene, settings.camera, settings)) as simulator:
        encode_image = None
        if not no_features:
            from nav_rl_ros.perception.encoder import Encoder

            encode_image = Encoder(ZHU2017_ENCODER).encode
        lattice, frames = simulator.lattice, _LazyFrames(simulator)
        write_recording(
            output_path, Recording(simulator.camera, frames, lattice.poses, lattice.transitions), encode_image
        )
    click.echo(f"Wrote {len(frames)} views of {settings.scene} to {output_path}")
