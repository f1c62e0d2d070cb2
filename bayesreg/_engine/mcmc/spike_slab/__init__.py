"""Sampling which terms are in the model, under the spike-and-slab prior."""
