"""The observation models: the distribution of y given the linear predictor."""
