"""Events that arrive as messages, from Kafka or HTTP, in JSON or Avro."""
