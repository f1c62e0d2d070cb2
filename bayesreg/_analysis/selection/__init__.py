"""Variable selection by projection and forward search."""
