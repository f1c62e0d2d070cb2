"""The MAP, its check, and its path along the penalty."""
