"""Decides whether a model may go live, and changes which one is."""
