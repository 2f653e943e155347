"""Rows on Apache Spark.

The ledger still decides what settles and expires, and the cluster runs its queries.
"""
