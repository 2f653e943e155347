-- Follow-up.
SELECT 1;

-- Sudden changes of input: see ledger/inputs/. `first` and `last` are starts of half hours.
CREATE TABLE input_samples (series INTEGER, seq BIGINT, first BIGINT, last BIGINT, sample BLOB);
CREATE TABLE input_detectors (series INTEGER, through BIGINT, detector VARCHAR);
