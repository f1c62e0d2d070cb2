"""The error on held-out rows, by leave-one-out and by cross-validation."""
