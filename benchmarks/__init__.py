"""Speed and accuracy, measured beside baselines. `python -m benchmarks` runs the speed table."""
