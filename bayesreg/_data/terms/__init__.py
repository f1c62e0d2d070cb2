"""Formulas, and how a table's columns become the columns of X."""
