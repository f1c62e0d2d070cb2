"""Gibbs sampling of a scale for each coefficient, as in the horseshoe."""
