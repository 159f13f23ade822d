"""Tracking moment by moment, from the past alone and in bounded memory."""
