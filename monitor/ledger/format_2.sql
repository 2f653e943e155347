-- Tallies and fates count the pairs of scores that share an id. In format 1, each score stood alone.
ALTER TABLE tallies ADD COLUMN pairs DOUBLE;
UPDATE tallies SET pairs = rows;
ALTER TABLE fates ADD COLUMN pairs DOUBLE;
UPDATE fates SET pairs = event + non_event + assumed_non_event + just_past_horizon + long_past_horizon
    + unlabelled + censored + after_event;
-- The join and its defaults differ from those of format 1, so ticks that still have their rows settle again.
UPDATE clocks SET rules = '';
