"""Whether a fit can be trusted. Each check returns findings."""
