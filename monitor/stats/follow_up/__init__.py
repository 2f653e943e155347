"""Statistics of the follow-up table: censoring, early evidence, and whether a shortfall is the feed's."""
