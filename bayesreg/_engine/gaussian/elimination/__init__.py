"""Random effects that are integrated out level by level, with a class for each structure."""
