"""The networks between the fields' embeddings and the logits."""
