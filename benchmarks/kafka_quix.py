"""The monitor's join and binning in Quix Streams. Usage: ADDRESS PREDICTIONS. Prints wall and CPU seconds.

It is given every fair advantage: co-partitioned topics, keyed state with no changelog, bins that live in
memory, a rare checkpoint, no validation, no features, and a clock that starts at its first record.
"""

import collections
import sys
import tempfile
import time
import uuid
from datetime import datetime, timedelta

from quixstreams import Application

HORIZON = timedelta(days=30)


def main(address, predictions, state_folder):
    app = Application(
        broker_address=address,
        consumer_group=uuid.uuid4().hex,
        auto_offset_reset="earliest",
        state_dir=state_folder,
        use_changelog_topics=False,
        commit_interval=5,
        consumer_extra_config={"fetch.queue.backoff.ms": 20, "fetch.wait.max.ms": 100},
        loglevel="ERROR",
    )
    cells = collections.defaultdict(lambda: [0, 0, 0.0])
    began, joined = None, 0

    def join(event, state):
        nonlocal began, joined
        began = began or (time.perf_counter(), time.process_time())
        if "id" not in event:
            return
        scored = "probability" in event
        half = [event["time"], event["probability" if scored else "outcome"]]
        if (other := state.get("half")) is None:
            state.set("half", half)
            return
        (predicted_at, probability), (happened_at, outcome) = (half, other) if scored else (other, half)
        in_time = datetime.fromisoformat(happened_at) - datetime.fromisoformat(predicted_at) <= HORIZON
        cell = cells[predicted_at[:10], int(probability * 1200)]
        cell[0] += 1
        cell[1] += outcome and in_time
        cell[2] += probability
        if (joined := joined + 1) == predictions:
            print(time.perf_counter() - began[0], time.process_time() - began[1])
            print(sum(cell[1] for cell in cells.values()))
            app.stop()

    streams = [app.dataframe(app.topic(name)) for name in ("predictions", "outcomes")]
    streams[0].concat(streams[1]).update(join, stateful=True)
    app.run()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], int(sys.argv[2]), folder)
