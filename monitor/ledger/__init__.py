"""Events in, summaries out. `ledger` is the way in for all other packages.

`intake` adds rows to the `store`. `settling` decides when a tick is due, and fills the `summary_tables` from
what the `join` makes of its rows. `reader` gives those to the assessment, and `expiry` deletes old rows.
"""
