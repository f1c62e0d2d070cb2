"""What users get back: estimates, posteriors and paths, and what is derived from them."""
