"""The one training loop, its optimizers, and the warm start."""
