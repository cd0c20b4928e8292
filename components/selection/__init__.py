"""Chooses the fields within the limits, and says why."""
