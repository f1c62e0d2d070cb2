"""Numbers from a fit."""
