"""The statistics, as functions of summaries and arrays. They know nothing of storage or transport."""
