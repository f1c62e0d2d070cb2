"""The marginal likelihood, which is also called the evidence."""
