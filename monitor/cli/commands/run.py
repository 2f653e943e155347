"""`cdi-monitor run` runs the daemon, which takes in events and serves the metrics and the report."""

from argparse import Namespace

from monitor.config import Settings
from monitor.daemon.http.serve import serving
from monitor.errors import UsageError


def main(arguments: Namespace, settings: Settings) -> None:
    """Serve until the process is stopped. It refuses to start without a horizon."""
    if not any(each.horizon for each in (settings, *settings.models.values())):
        raise UsageError("give the window that the model predicts, such as --horizon 30d; no default is safe")
    with serving(settings) as daemon:
        daemon.stop.wait()
