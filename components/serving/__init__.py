"""Exports a model for TF Serving, and scores with an export."""
