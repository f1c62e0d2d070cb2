"""Gaussian posteriors, in closed form."""
