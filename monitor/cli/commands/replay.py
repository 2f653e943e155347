"""`cdi-monitor replay` assesses a table of past predictions, with no daemon."""

import contextlib
import functools
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from monitor.cli.progress import showing_progress
from monitor.config import Settings
from monitor.errors import UsageError
from monitor.events import merge_rejections
from monitor.replay import Replay, replay
from monitor.sources.tables.read import read_tables


@contextlib.contextmanager
def replay_files(arguments: Namespace, settings: Settings) -> Iterator[Replay]:
    """Replay the files that the arguments name, here or on Spark, showing progress and rejections."""
    with contextlib.ExitStack() as stack:
        with showing_progress() as progress:
            if master := getattr(arguments, "spark", None):
                from monitor.spark.backfill.backfill import Backfill
                from monitor.spark.cluster import connect

                with connect(master) as spark:
                    backfill = Backfill(spark, arguments.file, arguments.outcomes)
                    done = stack.enter_context(replay(backfill, settings, progress))
            else:
                reading = functools.partial(progress, "Reading")
                batches = read_tables(arguments.file, arguments.outcomes, settings, time.time(), reading)
                done = stack.enter_context(replay(batches, settings, progress))
        for rejection in merge_rejections(done.rejections):
            print(f"Rejected {rejection.kind}: {rejection}", file=sys.stderr)
        yield done


def _check_writable(file: Path, inputs: list[Path | None]) -> None:
    """Fail before the long work if the report cannot be saved. An older report is left as it is."""
    if file.is_file() and any(each and each.exists() and file.samefile(each) for each in inputs):
        raise UsageError(f"--html would overwrite {file}, which is an input")
    try:
        with file.open("a") if file.exists() else tempfile.TemporaryFile(dir=file.parent):
            pass
    except OSError as error:
        raise UsageError(f"cannot write the report to {file}: {error.strerror}") from None


def main(arguments: Namespace, settings: Settings) -> None:
    """Print the assessment as a summary or as JSON, and save the report if `--html` asks for it."""
    if arguments.html:
        _check_writable(arguments.html, [arguments.file, arguments.outcomes, settings.reference])
    with replay_files(arguments, settings) as done:
        assessment = done.assessment
    if arguments.html:
        from monitor.outputs.report import whole_report

        arguments.html.write_text(whole_report(assessment), encoding="utf-8")
        print(f"The report is saved in {arguments.html}.", file=sys.stderr)
    if arguments.json:
        print(assessment.model_dump_json())
    else:
        from monitor.outputs.terminal.summary import print_summary

        print_summary(assessment)
