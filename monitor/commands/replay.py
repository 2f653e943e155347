"""`cdi-monitor replay`"""

import contextlib
import functools
import sys
import time
from argparse import Namespace
from collections.abc import Iterator

from monitor.commands.progress import showing_progress
from monitor.config import Settings
from monitor.events import merge_rejections
from monitor.replay import Replay, replay
from monitor.sources.files import read_tables


@contextlib.contextmanager
def replay_files(arguments: Namespace, settings: Settings) -> Iterator[Replay]:
    with contextlib.ExitStack() as stack:
        with showing_progress() as progress:
            reading = functools.partial(progress, "Reading")
            batches = read_tables(arguments.file, arguments.outcomes, settings, time.time(), reading)
            done = stack.enter_context(replay(batches, settings, progress))
        for rejection in merge_rejections(done.rejections):
            print(f"Rejected {rejection.kind}: {rejection}", file=sys.stderr)
        yield done


def main(arguments: Namespace, settings: Settings) -> None:
    with replay_files(arguments, settings) as done:
        assessment = done.assessment
    if arguments.json:
        print(assessment.model_dump_json())
    else:
        from monitor.outputs.terminal import print_summary

        print_summary(assessment)
