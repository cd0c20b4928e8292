"""The signatures of an exported model."""
