"""Events from Kafka. The store's offsets are the truth, and only committed transactions are read."""
