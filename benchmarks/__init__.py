"""Speed, memory and calibration. Run from the checkout: `python -m benchmarks --help`."""
