"""The numbers that are computed from a fit."""
