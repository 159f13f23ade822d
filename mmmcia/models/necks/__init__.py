"""Necks: extra tokens for a ViT, and HRCN's cross-level branch."""
