"""Rows on Apache Spark. The ledger keeps every rule of time, and asks the cluster its questions."""
