"""`replay --spark`: a table that is too large for one machine."""
