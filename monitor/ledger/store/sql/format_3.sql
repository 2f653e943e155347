-- Follow-up.
SELECT 1;

-- What operators have noted. A note with no version is about every version of its model.
CREATE TABLE notes (
    model VARCHAR, version VARCHAR, "at" BIGINT, kind VARCHAR, text VARCHAR, noted_at DOUBLE
);
