"""Training and testing on MMEngine's runner, and the checkpoint format."""
