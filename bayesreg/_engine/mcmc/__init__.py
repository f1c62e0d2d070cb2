"""The samplers. `sample.py` chooses one and runs it."""
