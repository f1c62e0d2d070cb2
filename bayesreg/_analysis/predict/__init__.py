"""Predictions, contrasts and inverse prediction."""
