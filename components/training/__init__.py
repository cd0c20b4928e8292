"""The steps that train: the gated model, the baselines and the pre-ranker."""
