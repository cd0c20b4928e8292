"""Settles the fields, learns their encoding and applies it."""
