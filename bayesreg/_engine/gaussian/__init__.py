"""Gaussian posteriors in closed form, which are exact for ridge and approximate otherwise."""
