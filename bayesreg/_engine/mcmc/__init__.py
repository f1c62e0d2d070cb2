"""The samplers. `choice.py` chooses one, and `sample.py` runs it."""
