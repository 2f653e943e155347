-- Follow-up.
SELECT 1;
