"""What a model learns and gives: its labels, and the ranker's order."""
