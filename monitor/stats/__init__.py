"""The statistics, as functions of summaries and arrays. They know nothing of storage or transport.

`calibration` measures one tally, `decay` fits the strata, `drift` compares samples of features, `sequential`
has the page rule, and `recalibration` fits and compares maps.
"""
