"""Collapsed Gibbs sampling for large crossed groupings, under Gaussian noise."""
