"""Training and testing on MMEngine's runner."""
