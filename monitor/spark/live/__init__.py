"""`stream`: the Spark job that takes Kafka topics for a daemon."""
