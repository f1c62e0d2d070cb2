"""Compiling a sampler with XLA, and keeping it for later processes."""
