"""Saved fits: one module for each format."""
