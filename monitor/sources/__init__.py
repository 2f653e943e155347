"""Reading events from files, tables, HTTP bodies and Kafka into batches for the ledger.

`tables` reads files and data frames. `messages` reads JSON and Avro records, which `kafka` fetches or an HTTP
request brings. Both look fields up by `field_paths`, read their values with `parsing`, and pass them through
`validation`, so that an event means the same whichever way it arrives.
"""
