"""Heads: features to embeddings and losses."""
