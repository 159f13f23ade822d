"""Readers, samplers, transforms and generated scenes."""
