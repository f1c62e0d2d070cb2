"""The densities that NUTS samples: the model's own, after exact changes of variable."""
