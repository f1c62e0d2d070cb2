"""Marginal means and effects: set a predictor in every row, predict, and average over the rows."""
