"""Independence Metropolis for the few scales of a large model with nested intercepts."""
