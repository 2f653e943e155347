"""The command line. Each command is imported only when it runs, so that `--help` is quick."""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from monitor.errors import StoreError, UsageError

_SETTING = "setting:"
"""A flag whose destination starts with this overrides the setting that the rest names."""


def _setting(
    parser: argparse.ArgumentParser, flag: str, key: str, metavar: str, text: str, action: str = "store"
) -> None:
    parser.add_argument(flag, dest=_SETTING + key, metavar=metavar, help=text, action=action)


def _flag_groups() -> dict[str, argparse.ArgumentParser]:
    """The groups of flags that several commands share, by the name under which a command asks for them."""
    names = ("config", "model", "table", "kafka", "state", "listen", "client", "version")
    parents = {name: argparse.ArgumentParser(add_help=False) for name in names}
    config, model, table, kafka, state, listen, client, version = parents.values()
    config.add_argument("--config", type=Path, metavar="FILE", help="settings in TOML (or CDI_CONFIG)")
    config.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="any setting, such as tolerance=0.03"
    )
    _setting(model, "--horizon", "horizon", "30d", "the window that the model predicts")
    _setting(model, "--grace", "grace", "7d", "the longest delay in reporting an outcome (horizon / 4)")
    _setting(model, "--absent", "absent", "unknown|negative", "what no outcome means (unknown)")
    _setting(model, "--stratum", "stratum", "PERIOD", "hour, day, week, month, quarter or year (quarter)")
    _setting(model, "--developed", "developed", "DATE", "when the model was fitted (its first prediction)")
    _setting(model, "--reference", "reference", "FILE", "a table of the features that it was fitted on")
    table.add_argument("--outcomes", type=Path, metavar="FILE", help="a second table, of outcomes by id")
    _setting(
        table, "--outcomes-through", "input.outcomes_through", "DATE", "no outcome is missing up to then"
    )
    _setting(table, "--segment", "input.segments", "COLUMN", "assess each value of it apart", "append")
    _setting(kafka, "--kafka", "kafka.brokers", "HOST:PORT", "the Kafka brokers")
    _setting(state, "--state", "state", "DIR", "the folder of the store (cdi-state)")
    _setting(listen, "--listen", "listen", "HOST:PORT", "the daemon's HTTP address (127.0.0.1:9464)")
    client.add_argument("--url", help="the running daemon, if not at the `listen` address")
    version.add_argument("--model", help="the model, if there are several")
    version.add_argument("--version", help="its version, if there are several")
    return parents


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command. A command runs `main` in the module of its name, in `commands/`."""
    parser = argparse.ArgumentParser(
        prog="cdi-monitor", description="Watch deployed risk models for calibration decay."
    )
    parser.add_argument("--version", dest="show_version", action="store_true", help="print the release")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    parents = _flag_groups()

    def command(name: str, text: str, uses: str) -> argparse.ArgumentParser:
        chosen = [parents[key] for key in (*uses.split(), "config")]
        return commands.add_parser(name, help=text, description=text, parents=chosen, allow_abbrev=False)

    command("demo", "run the daemon on a simulated hospital", "listen kafka state").add_argument(
        "--publish-only", action="store_true", help="send the events to --kafka, and run no daemon"
    )
    command("run", "run the daemon", "model kafka state listen")

    replay = command("replay", "assess a table of past predictions", "table model")
    replay.add_argument("file", type=Path, metavar="FILE", help="CSV, TSV, JSON Lines or Parquet")
    replay.add_argument("--json", action="store_true", help="print the assessment as JSON")
    replay.add_argument("--html", type=Path, metavar="FILE", help="save the report as one file")
    replay.add_argument("--spark", metavar="MASTER", help="read and settle on this Spark cluster")
    command("stream", "take the topics on Spark, for a daemon; spark-submit runs it", "kafka listen client")

    recalibrate = command(
        "recalibrate", "fit a map that mends a model's scores", "version table model listen client"
    )
    recalibrate.add_argument(
        "file", type=Path, nargs="?", metavar="FILE", help="a table; else the daemon is asked"
    )
    recalibrate.add_argument("--output", type=Path, metavar="FILE", help="where to save the map")
    recalibrate.add_argument("--json", action="store_true", help="print the comparison as JSON")

    check = command("check", "show how a file or the topics are understood", "table model kafka")
    check.add_argument(
        "file", type=Path, nargs="?", metavar="FILE", help="a table; else the topics are sampled"
    )
    command("status", "show a running daemon at a glance", "listen client")
    command("load", "add history from files to a running daemon", "table listen client").add_argument(
        "file", type=Path, nargs="?", metavar="FILE", help="a table of predictions"
    )
    command("retire", "stop watching a version, and keep its history", "version listen client").add_argument(
        "--undo", action="store_true", help="watch it again"
    )
    note = command("note", "keep a dated note on a model, which its report shows", "listen client")
    note.add_argument("text", metavar="TEXT", help="what happened; it must hold no personal data")
    note.add_argument("--model", required=True, help="the model")
    note.add_argument("--version", help="one of its versions (all of them)")
    note.add_argument("--at", metavar="TIME", help="when it happened (the model's newest event)")
    note.add_argument(
        "--outcomes-complete",
        dest="kind",
        action="store_const",
        const="outcomes_complete",
        default="remark",
        help="say that a drop in events, which raised OutcomesMissing, is real",
    )
    command(
        "backup", "copy the store into one file, even while it is in use", "state listen client"
    ).add_argument("file", type=Path, metavar="FILE", help="the backup to write")
    command("restore", "put a backup in place of the store", "state").add_argument(
        "file", type=Path, metavar="FILE", help="the backup to read"
    )
    return parser


def _settings_from_flags(arguments: argparse.Namespace) -> dict[str, object]:
    """The settings that the command line gives, by dotted key. A flag of its own wins over `--set`."""
    from monitor.config.loading import parse_value

    flags = {}
    for pair in arguments.set:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError("--set takes KEY=VALUE")
        flags[key.strip()] = parse_value(value)
    given = vars(arguments).items()
    return flags | {
        key.removeprefix(_SETTING): value
        for key, value in given
        if key.startswith(_SETTING) and value is not None
    }


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return the exit status.

    That is 0 on success, 1 if the store or a connection failed, 2 for any other error that the user can mend,
    and 130 after Ctrl-C.
    """
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.show_version:
        print("cdi-monitor", importlib.import_module("importlib.metadata").version("cdi-monitor"))
        return 0
    if not arguments.command:
        parser.print_help(sys.stderr)
        return 2
    from monitor.util.process import tune_for_command

    tune_for_command(needs_pandas=arguments.command == "stream")  # PySpark's streaming imports it
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale, since names may be in any script
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("monitor").setLevel(logging.INFO)
    try:
        from monitor.config import load_settings

        file = arguments.config or (Path(name) if (name := os.environ.get("CDI_CONFIG")) else None)
        settings = load_settings(file, _settings_from_flags(arguments))
        importlib.import_module(f"monitor.cli.commands.{arguments.command}").main(arguments, settings)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would flush again
    except (UsageError, OSError) as error:
        print(f"cdi-monitor: {error}", file=sys.stderr)
        return 1 if isinstance(error, StoreError | ConnectionError) else 2
    except KeyboardInterrupt:
        return 130
    return 0
