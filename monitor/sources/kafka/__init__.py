"""Events from Kafka. The store's offsets are the truth, and only committed transactions are read."""

from monitor.sources.kafka.feed import KafkaFeed
from monitor.sources.kafka.publisher import Publisher
from monitor.sources.kafka.sample import sample_topics

__all__ = ["KafkaFeed", "Publisher", "sample_topics"]
