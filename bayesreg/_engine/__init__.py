"""The solvers and the sampler. Nothing here names a prior."""
