"""Progress display and periodic saving for `nav-rl survey` and `nav-rl train --survey`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from tqdm import tqdm

from nav_rl_ros.navigation.survey import Progress, Survey
from nav_rl_ros.navigation.survey.saving import RecordingWriter

ProgressCallback = Callable[[Progress], None]


@contextmanager
def track_survey_progress(
    survey: Survey, output_path: Path, overwrite: bool, on_progress: ProgressCallback
) -> Iterator[ProgressCallback]:
    """Yield the survey's progress callback. Save the frames to `output_path` on exit, even after an error."""
    writer = RecordingWriter(survey, output_path, overwrite)
    status_line = tqdm(desc="Waiting for the first frame", bar_format="{desc}", mininterval=1, miniters=0)

    def report_progress(progress: Progress) -> None:
        on_progress(progress)
        status_line.set_description_str(str(progress), refresh=False)
        status_line.update(0)
        writer.save_if_due()

    try:
        with status_line:
            yield report_progress
    finally:
        if survey.frame_count:
            writer.save()
            click.echo(
                f"Wrote {survey.frame_count} frames to {writer.recording_path}, "
                f"and the coverage image to {writer.coverage_image_path}"
            )
