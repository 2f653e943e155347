"""`cdi-monitor recalibrate` compares maps that would mend a version's scores, and saves the best."""

import re
import sys
from argparse import Namespace
from pathlib import Path

from monitor.assessment.recalibration.recommend import Recalibration
from monitor.cli.daemon_client import fetch
from monitor.config import Settings
from monitor.outputs.terminal.recalibration import describe


def main(arguments: Namespace, settings: Settings) -> None:
    """Print the comparison, from a file or from the daemon. With `--json`, only `--output` saves a map."""
    if arguments.file:
        from monitor.cli.commands.replay import replay_files

        with replay_files(arguments, settings) as done:
            found = done.assessor.recalibrate(arguments.model, arguments.version)
    else:
        found = fetch(Recalibration, arguments, settings, "/v1/recalibration")
    print(found.model_dump_json() if arguments.json else describe(found))
    if found.map and (arguments.output or not arguments.json):
        # The window is in the name, so that a newer map never replaces one that may be in use.
        name = "-".join(filter(None, [found.model, found.version, f"{found.map.window.end:%Y%m%dT%H%M}"]))
        file = arguments.output or Path(f"recalibration-{re.sub(r'[^A-Za-z0-9.-]+', '_', name)[-200:]}.json")
        found.map.save(file)
        print(f"The map is saved in {file}.", file=sys.stderr if arguments.json else sys.stdout)
