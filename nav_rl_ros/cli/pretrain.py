"""nav-rl pretrain"""

from pathlib import Path
from typing import Any

import click

from nav_rl_ros.cli.interrupts import exit_on_signal
from nav_rl_ros.cli.options import add_settings_options, get_overrides
from nav_rl_ros.storage.scene_set import Room
from nav_rl_ros.training.pretraining.settings import PretrainSettings

FIRST_GENERATED_SEED = 1000  # Lower seeds are held out for evaluation.


@click.command()
@add_settings_options(PretrainSettings)
def command(**options: Any) -> None:
    """Train the relative-pose network. Rerun the command to resume; use torchrun for several hosts."""
    with exit_on_signal():
        from nav_rl_ros.cli.output_directory import prepare_output_directory
        from nav_rl_ros.storage.model import save_model
        from nav_rl_ros.training.checkpoint import CHECKPOINT_FILENAME
        from nav_rl_ros.training.pretraining.distributed import join_process_group
        from nav_rl_ros.training.pretraining.pretrain import pretrain
        from sim_bridge.backends.rooms import PRETRAINING_ROOMS
        from sim_bridge.hardware.base import open_base

    settings = PretrainSettings.from_values(get_overrides(options))
    if settings.lessons is not None:
        click.echo(f"Warning: --lessons={settings.lessons} is ignored: pretrain trains no actor", err=True)
    rooms = settings.resolve_rooms() if settings.scene or settings.rooms or settings.split else []
    for seed in range(FIRST_GENERATED_SEED, FIRST_GENERATED_SEED + settings.generated):
        rooms += [
            Room(name=f"{room_type}:{seed}", scene=f"{room_type}:{seed}", type=room_type)
            for room_type in PRETRAINING_ROOMS
        ]
    with join_process_group(settings.device) as process_group:
        output_directory = (
            Path(settings.out)
            if process_group.rank
            else prepare_output_directory(settings.out, settings.overwrite)
        )
        model = pretrain(settings, rooms, open_base, process_group, output_directory)
    if model:
        save_model(output_directory, model)
        (output_directory / CHECKPOINT_FILENAME).unlink()
        click.echo(
            f"Wrote {output_directory}, after {model.config.training_frames} views "
            f"and {model.config.training_seconds:.0f} s"
        )
