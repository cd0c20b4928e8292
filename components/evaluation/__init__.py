"""Measures the exported model on the test split, beside the others."""
