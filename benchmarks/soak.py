"""Ten years of a daemon's life on a fast wall clock. Traffic triples in year 6, and the store must not care.

python -m benchmarks.soak
"""

import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.peers import resident_megabytes
from benchmarks.simulated import START, bodies, scores
from benchmarks.tables import table
from monitor.sources.messages.decoder import Body, Decoder
from monitor.util.process import share_heaps
from tests.support.product import Rig

STEP_DAYS = 5


def soak(folder, years=10, rows_a_day=2000):
    """For each year: the rows sent, the rows held, the store's size and the process's."""
    began, sent = START.astype(np.int64), 0
    with Rig(folder, now=float(began), horizon="30d") as rig:
        decoders = {kind: Decoder(rig.settings, kind) for kind in ("predictions", "outcomes")}
        for year in range(years):
            for day in range(365 * year, 365 * (year + 1), STEP_DAYS):
                size = STEP_DAYS * rows_a_day * (3 if year == 5 else 1)
                rows, sent = scores(size, days=STEP_DAYS, first_day=day, seed=day), sent + size
                rig.now = float(began + (day + STEP_DAYS + 9) * 86400)
                for kind, decoder in decoders.items():
                    (body,) = bodies(rows, size, outcomes=kind == "outcomes")
                    rig.ledger.append([decoder.decode_bodies([Body.of(body, True)], rig.now)])
                rig.assess(wait=0)
                rig.expire()
            held = sum(rig.rows_in(name) for name in ("predictions", "outcomes", "samples"))
            stored = sum(file.stat().st_size for file in folder.glob("ledger*")) / 2**20
            yield year + 1, sent, held, stored, resident_megabytes(SimpleNamespace(pid=os.getpid()))


def main():
    share_heaps()  # as in the daemon
    with tempfile.TemporaryDirectory() as folder:
        rows = [[f"{value:,.0f}" for value in row] for row in soak(Path(folder))]
    print(table(["Year", "Predictions so far", "Rows held", "Store MB", "Process MB"], rows))


if __name__ == "__main__":
    main()
