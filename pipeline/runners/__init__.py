"""Runs the graph's jobs: under TFX, on Kubeflow, and on several workers."""
