"""How well probabilities match outcomes, measured from a tally."""
