"""Moves between the modes of a posterior, which NUTS cannot make by itself."""
