"""Every query that the clocks, settling and expiry run on the single rows.

A query needs all the rows of an id and nothing else, so its results for disjoint ids merge. The rows may
therefore lie in the store, or in shards on other machines.
"""
