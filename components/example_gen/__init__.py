"""Reads the user's files, and writes them as split, shuffled examples."""
