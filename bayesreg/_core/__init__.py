"""The interfaces between the models and the engine."""
