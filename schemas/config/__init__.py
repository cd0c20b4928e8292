"""The config file: `Config`, and a module for each group of its sections."""
