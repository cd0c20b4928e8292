"""The config, fields and costs, and every file passed between steps, as typed models."""
