"""What users get back: `Posterior`, `Estimate` and `Path`."""
