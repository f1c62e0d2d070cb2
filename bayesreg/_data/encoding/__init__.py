"""Turning terms into columns: factors, interactions, imputation and groupings."""
