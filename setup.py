"""Packaging. The four top-level folders install under the `fscd` namespace."""

from pathlib import Path

from setuptools import setup

LAYERS = ["schemas", "models", "components", "pipeline"]

setup(
    name="fscd-prerank",
    version="0.2.0",
    description="Learn which feature fields earn their serving cost, and ship the pre-ranker.",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11,<3.14",
    packages=[*(f"fscd.{layer}" for layer in LAYERS), "fscd.components.io"],
    package_dir={f"fscd.{layer}": layer for layer in LAYERS},
    package_data={"": ["py.typed", "templates/*"]},
    entry_points={"console_scripts": ["fscd = fscd.pipeline.cli:main"]},
    install_requires=[
        "absl-py>=1.4",
        "apache-beam>=2.79,<3",
        "jinja2>=3.1",
        "kfp>=2.18,<2.19",
        "kfp-kubernetes>=2.18,<2.19",
        "matplotlib>=3.9",
        "numpy>=2",
        "pandas>=2.2",
        "pyarrow>=18",
        "pydantic>=2.14,<3",
        "rich>=13",
        "ruamel.yaml>=0.18",
        "tensorboard>=2.20",
        "tensorflow>=2.21,<2.22",
        "tensorflow-recommenders>=0.7.7,<0.8",
        "tensorflow-serving-api>=2.19",
        "tf-keras>=2.21,<2.22",
        "wcmatch>=10",
    ],
    extras_require={"tfx": ["tfx>=1.21,<1.22"]},
)
