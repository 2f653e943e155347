"""The two Kafka libraries, behind one interface."""
