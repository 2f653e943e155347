-- Event times are microseconds since 1970 in UTC. Wall times, named *_at, are seconds.
-- `seq` numbers rows in order of arrival, across predictions and outcomes.

CREATE TABLE installation (format INTEGER, id_key VARCHAR, timezone VARCHAR);

-- Written as events arrive.
CREATE TABLE appended AS SELECT 0::BIGINT AS seq;
CREATE TABLE offsets (topic VARCHAR, topic_id VARCHAR, "partition" INTEGER, "offset" BIGINT);
CREATE TABLE deliveries (job VARCHAR, batch BIGINT);  -- the last one, where Spark holds the rows
CREATE TABLE counts (kind VARCHAR, fate VARCHAR, reason VARCHAR, total BIGINT, last_at DOUBLE, recent DOUBLE);
CREATE TABLE series (series INTEGER, model VARCHAR, version VARCHAR, tick VARCHAR);
CREATE TABLE sampling (share DOUBLE, left_at DOUBLE);  -- each `sample` rate that has been in use
CREATE TABLE segments (model VARCHAR, segment VARCHAR);
CREATE TABLE predictions (
    seq BIGINT, series INTEGER, tick BIGINT, id UBIGINT, time BIGINT, probability DOUBLE, weight DOUBLE,
    segments VARCHAR[], outcome TINYINT, outcome_time BIGINT, outcome_until BIGINT
);
CREATE TABLE outcomes (
    seq BIGINT, model VARCHAR, outcome_type VARCHAR, id UBIGINT, time BIGINT, until BIGINT, outcome TINYINT,
    outlived_prediction BOOLEAN
);
CREATE TABLE samples (seq BIGINT, series INTEGER, period BIGINT, rank UBIGINT, features VARCHAR);
CREATE TABLE periods (
    series INTEGER, period BIGINT, until BIGINT, size INTEGER,
    bar UBIGINT,  -- no row of a higher rank can enter the reservoir
    revision BIGINT, left_at DOUBLE
);

-- Written as ticks settle.
CREATE TABLE scanned AS SELECT 0::BIGINT AS seq, 0::BIGINT AS revision,
    0::BIGINT AS clocked;  -- the seq up to which rows have moved the outcome clocks
CREATE TABLE clocks (
    series INTEGER, rules VARCHAR, prediction_clock BIGINT, outcome_clock BIGINT, settled_through BIGINT,
    retired BIGINT, predictions_seen_at DOUBLE, outcomes_seen_at DOUBLE
);
CREATE TABLE heard (model VARCHAR, period BIGINT);  -- see NewestOutcomes
CREATE TABLE ticks (
    series INTEGER, tick BIGINT, until BIGINT, first BIGINT, last BIGINT, rows BIGINT,
    due_at DOUBLE,  -- since when it has waited to be settled or restated
    held BOOLEAN DEFAULT false,  -- tried since it last changed, and found short of labels
    missing BIGINT DEFAULT 0,  -- predictions that had no outcome when it last settled
    matured_at DOUBLE, settled_at DOUBLE, expired BOOLEAN DEFAULT false, revision BIGINT DEFAULT 0
);
CREATE TABLE tallies (
    series INTEGER, tick BIGINT, segment VARCHAR, cell SMALLINT, rows BIGINT, events BIGINT,
    w DOUBLE, ww DOUBLE, wy DOUBLE, wp DOUBLE, wpp DOUBLE, wpy DOUBLE
);
CREATE TABLE fates (
    series INTEGER, tick BIGINT, segment VARCHAR, event BIGINT, non_event BIGINT, assumed_non_event BIGINT,
    just_past_horizon BIGINT, long_past_horizon BIGINT, unlabelled BIGINT, censored BIGINT,
    after_event BIGINT, repeat BIGINT, seconds DOUBLE
);

-- Written as rows expire.
CREATE TABLE sweeps (swept_at DOUBLE, seq BIGINT, prediction_clock BIGINT);
CREATE TABLE reference (series INTEGER, until BIGINT, rank UBIGINT, features VARCHAR);

-- Written by the assessment. A result with a stamp is a cache; one without has outlived its data.
CREATE TABLE results (series INTEGER, name VARCHAR, stamp VARCHAR, json VARCHAR);
CREATE TABLE alert_log (entry BIGINT, logged_at DOUBLE, model VARCHAR, version VARCHAR, json VARCHAR);
