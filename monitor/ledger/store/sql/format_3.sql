-- The new summary tables are made from their definitions, and the ticks that still have rows settle again.
-- The others keep what they had: no competing or excluded outcomes, and no ages.
ALTER TABLE fates ADD COLUMN competing BIGINT DEFAULT 0;
ALTER TABLE fates ADD COLUMN excluded BIGINT DEFAULT 0;
ALTER TABLE fates ADD COLUMN followed DOUBLE DEFAULT 0;
ALTER TABLE fates ADD COLUMN dated DOUBLE DEFAULT 0;

-- Written as pending ticks are followed up: see follower.py.
ALTER TABLE scanned ADD COLUMN followed BIGINT DEFAULT 0;  -- the seq up to which rows have been
ALTER TABLE clocks ADD COLUMN followed_through BIGINT;
ALTER TABLE clocks ADD COLUMN reported_through BIGINT;
ALTER TABLE clocks ADD COLUMN is_stale BOOLEAN DEFAULT false;
ALTER TABLE clocks ADD COLUMN follow_up_revision BIGINT DEFAULT 0;
ALTER TABLE clocks ADD COLUMN scores_revision BIGINT DEFAULT 0;
CREATE TABLE outcome_days (day BIGINT, named INTEGER, outcomes BIGINT, unjoined BIGINT);
CREATE TABLE delays (model VARCHAR, watched_from BIGINT, counted_at BIGINT, events DOUBLE[]);

-- What operators have noted. A note with no version is about every version of its model.
CREATE TABLE notes (
    model VARCHAR, version VARCHAR, "at" BIGINT, kind VARCHAR, text VARCHAR, noted_at DOUBLE
);

-- Sudden changes of input: see ledger/inputs/. `first` and `last` are starts of quarter hours.
CREATE TABLE input_samples (series INTEGER, seq BIGINT, first BIGINT, last BIGINT, sample BLOB);
CREATE TABLE input_detectors (series INTEGER, through BIGINT, detector VARCHAR);
