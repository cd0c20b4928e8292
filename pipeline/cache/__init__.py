"""Decides which steps must run, and keeps their results."""
