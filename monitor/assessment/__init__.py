"""From summaries to one immutable, typed result.

`assessor` decides which versions to assess, and runs the list in `analyses` on each one's `history`. The
analyses are in `calibration`, `decay`, `drift`, `labels`, `alerts` and `recalibration`. They get their
cache keys from `analysis` and `inputs`. `assembly` and `verdict` then make the document of `result`.
"""
