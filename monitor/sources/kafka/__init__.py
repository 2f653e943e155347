"""Reading events from Kafka.

Reading resumes from the offsets in the store, never from those of the consumer group. Only committed
transactions are read.
"""
