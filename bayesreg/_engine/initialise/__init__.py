"""Quick approximate fits, which tell a sampler where to start and cannot change its posterior."""
