"""`cdi-monitor demo` runs a daemon on a simulated hospital, or only sends the hospital's events to Kafka."""

import contextlib
import tempfile
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from monitor.config import Settings
from monitor.daemon.http.serve import serving
from monitor.demo.hospital import Hospital
from monitor.demo.publisher import Publisher
from monitor.errors import UsageError
from monitor.events import Kind
from monitor.ledger.store.session import FILE_NAME
from monitor.outputs.terminal.summary import print_status
from monitor.sources.messages.decoder import Decoder, Messages

Send = Callable[[Kind, Sequence[bytes]], object]


def main(arguments: Namespace, settings: Settings) -> None:
    """Load or publish the simulated history, then send new events until the process is stopped."""
    hospital = Hospital(time.time())
    own = Settings.model_validate(hospital.settings)
    settings = settings.model_copy(update={"horizon": own.horizon, "models": own.models})
    print("A simulated hospital: every model, patient and outcome here is made up.", flush=True)
    if arguments.publish_only:
        if not settings.kafka.brokers:
            raise UsageError("--publish-only needs --kafka")
        with contextlib.closing(Publisher(settings)) as publisher:
            _publish_history(hospital, publisher, reference=False)
            _keep_sending(hospital, publisher.send, threading.Event())
        return

    with contextlib.ExitStack() as stack:
        if "state" not in settings.model_fields_set:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="cdi-demo-"))
            settings = settings.model_copy(update={"state": Path(folder)})
        elif (settings.state / FILE_NAME).exists():
            raise UsageError(
                f"{settings.state} holds a store already, and simulated events must not mix with it"
            )
        daemon = stack.enter_context(serving(settings, simulated=True))
        send: Send
        if settings.kafka.brokers:
            publisher = stack.enter_context(contextlib.closing(Publisher(settings)))
            _publish_history(hospital, publisher, reference=True)
            send = publisher.send
        else:
            with contextlib.suppress(InterruptedError):
                daemon.load(hospital.history())
            if assessment := daemon.assessment():
                print_status(assessment)
            decoders = {kind: Decoder(settings, kind) for kind in ("predictions", "outcomes")}

            def send(kind: Kind, values: Sequence[bytes]) -> None:
                daemon.append([decoders[kind].decode(Messages(values, str), time.time())])

        print(f"\nEvents keep coming until Ctrl-C. The report is at http://{settings.listen}/", flush=True)
        _keep_sending(hospital, send, daemon.stop)


def _publish_history(hospital: Hospital, publisher: Publisher, *, reference: bool) -> None:
    print("Publishing the history to the broker.", flush=True)
    for predictions, outcomes in hospital.history_messages(reference):
        publisher.send("predictions", predictions)
        publisher.send("outcomes", outcomes)


def _keep_sending(hospital: Hospital, send: Send, stop: threading.Event) -> None:
    """Every two seconds until `stop` is set, send the events that have happened meanwhile."""
    sent = hospital.now
    while not stop.wait(2):
        start, sent = sent, max(sent, time.time())
        predictions, outcomes = hospital.live(start, sent)
        send("predictions", predictions)
        send("outcomes", outcomes)
