"""Backbones that mmpretrain lacks, built on its own."""
