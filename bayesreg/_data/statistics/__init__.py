"""Sufficient statistics, which replace the rows under Gaussian noise."""
