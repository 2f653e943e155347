"""`cdi-monitor restore` replaces the store with a backup, and keeps the old store beside it."""

import os
from argparse import Namespace

from monitor.config import Settings
from monitor.ledger.store.backup import restore


def main(arguments: Namespace, settings: Settings) -> None:
    """Put a backup in place of the store, and say where the old one went."""
    os.umask(0o077)
    aside = restore(arguments.file, settings)
    print(
        f"Restored {arguments.file} into {settings.state}. Kafka will be read on from the backup's offsets."
    )
    if aside:
        print(
            f"The store that was there is now {' with '.join(map(str, aside))}; delete it when all is well."
        )
