"""A kafka-python poll loop that drops its records. Usage: ADDRESS EVENTS. Prints wall and CPU seconds."""

import sys
import time

from kafka import KafkaConsumer, TopicPartition


def main(address: str, events: int) -> None:
    started, cpu = time.perf_counter(), time.process_time()
    consumer = KafkaConsumer(
        bootstrap_servers=address,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        max_poll_records=256,
        fetch_max_wait_ms=10,
        max_partition_fetch_bytes=2 * 2**20,
        metrics_enabled=False,
    )
    topics = ("predictions", "outcomes")
    consumer.assign([TopicPartition(t, n) for t in topics for n in consumer.partitions_for_topic(t)])
    while events > 0:
        events -= sum(map(len, consumer.poll(1000).values()))
    print(time.perf_counter() - started, time.process_time() - cpu)
    consumer.close()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
