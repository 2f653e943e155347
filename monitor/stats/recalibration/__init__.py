"""Maps that mend a model's scores: fitting, choosing and backtesting them."""
