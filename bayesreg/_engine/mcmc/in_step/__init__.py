"""Chains that take their leapfrog steps together, so that one product serves them all."""
