"""Losses. Each computes in fp32, whatever the precision of the model."""
