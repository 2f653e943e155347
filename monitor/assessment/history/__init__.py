"""One version's summaries and stored results, as an analysis reads them."""
