"""Parsing a formula, and evaluating its expressions."""
