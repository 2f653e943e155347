"""Decoding the records of Kafka topics into batches of events."""

import pyarrow as pa

from monitor.config.settings import Settings
from monitor.events import Batch
from monitor.sources.kafka.clients.base import Records
from monitor.sources.messages.decoder import Decoder, Messages


class TopicDecoders:
    """A decoder for each topic in `kafka.topics`, with that topic's input settings."""

    def __init__(self, settings: Settings) -> None:
        self._decoders = {
            topic.name: Decoder(settings, topic.holds, topic.input) for topic in settings.kafka.topics
        }
        self.detailed = {topic for topic, decoder in self._decoders.items() if decoder.needs_metadata}
        """The topics whose keys, headers and timestamps are needed."""

    def decode(self, topic: str, records: Records, now_s: float) -> Batch:
        """The events of one topic's records, of which there must be some. May raise `Unavailable`."""

        def locate(row: int) -> str:
            return f"{topic} partition {records.partitions[row]} offset {records.offsets[row]}"

        details = (records.keys, records.headers, records.timestamps) if topic in self.detailed else ()
        messages = Messages(pa.concat_arrays(records.value_chunks), locate, *details)
        messages.topic = topic
        return self._decoders[topic].decode(messages, now_s)
