"""The page for the people who approve a launch."""
