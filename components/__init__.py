"""The steps, each a plain function from input folders and settings to an output folder."""
