"""Tests on a stream of ticks: the page rule, its bets and its diagnosis, and a detector of changes."""
