"""Detectors behind one protocol: a list of RGB frames in, one result for each frame out."""
