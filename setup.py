"""Packaging. `src/fscd` links to the four top-level folders, which puts them in that namespace."""

from pathlib import Path

from setuptools import find_namespace_packages, setup

setup(
    name="fscd-prerank",
    version="0.2.0",
    description="Learn which feature fields earn their serving cost, and ship the pre-ranker.",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11,<3.14",
    packages=find_namespace_packages("src", exclude=["*.__pycache__"]),
    package_dir={"": "src"},
    package_data={"": ["py.typed", "*.html", "*.css", "*.js"]},
    entry_points={"console_scripts": ["fscd = fscd.pipeline.cli:main"]},
    install_requires=[
        "absl-py>=1.4",
        "apache-beam>=2.79,<3",
        "jinja2>=3.1",
        "kfp>=2.18,<2.19",
        "kfp-kubernetes>=2.18,<2.19",
        "loky>=3.5",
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
