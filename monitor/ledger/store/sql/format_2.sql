-- Tallies and fates count the pairs of scores that share an id. In format 1, each score stood alone.
ALTER TABLE tallies ADD COLUMN pairs DOUBLE;
UPDATE tallies SET pairs = rows;
ALTER TABLE fates ADD COLUMN pairs DOUBLE;
UPDATE fates SET pairs = event + non_event + assumed_non_event + just_past_horizon + long_past_horizon
    + unlabelled + censored + after_event;
-- The join and its defaults differ from those of format 1, so ticks that still have their rows settle again.
UPDATE clocks SET rules = '';

-- Sampled rows are encrypted, and their text is hidden: see names.py.
-- Those of format 1 wait in tables of their own, which upgrade.py empties.
ALTER TABLE samples RENAME TO clear_samples;
ALTER TABLE reference RENAME TO clear_reference;
CREATE TABLE samples (
    seq BIGINT, series INTEGER, period BIGINT, rank UBIGINT,
    id UBIGINT,  -- NULL if format 1 had lost it
    unnamed UBIGINT[], features BLOB
);
CREATE TABLE reference (
    seq BIGINT, series INTEGER, until BIGINT, rank UBIGINT, id UBIGINT, unnamed UBIGINT[], features BLOB
);
CREATE TABLE names (series INTEGER, feature VARCHAR, code BIGINT, label VARCHAR);
-- What must be done to the store, and done again if it is cut short. A new one has no `installation` yet.
CREATE TABLE chores AS SELECT 'hide text' AS chore FROM installation;

-- A segment is named once `min_count` ids share it. Until then its rows hold its hash: see segments.py.
ALTER TABLE segments ADD COLUMN hash VARCHAR;
ALTER TABLE segments ADD COLUMN seq BIGINT DEFAULT 0;  -- of a row that came with its naming
CREATE TABLE sightings (model VARCHAR, hash VARCHAR, id UBIGINT, seq BIGINT);
