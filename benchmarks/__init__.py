"""Benchmarks. Run each as `python -m benchmarks.<name>`. docs/benchmarks.md has the results."""

import os

os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
