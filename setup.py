"""Installs the top-level folders under one import name, so that `models` cannot shadow a user's."""

from pathlib import Path

from setuptools import find_packages, setup

PARTS = ["config", "unity_envs", "models", "trainers"]
EXTRAS = {
    "gym": ["gymnasium>=1.4", "pettingzoo>=1.28"],
    "ray": ["ray>=2.61,<2.62"],  # trainers/cluster/ray_private.py calls its private parts.
    "report": ["jinja2>=3.1", "plotly>=7.3"],
    "sweep": ["optuna>=5.1"],
}
ALL = [library for libraries in EXTRAS.values() for library in libraries]

setup(
    name="brainforge",
    version="0.1.0",
    description="A fast TensorFlow trainer for Unity ML-Agents",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11,<3.14",
    packages=[
        "brainforge",
        "brainforge.commands",
        *(f"brainforge.{part}" for part in PARTS),
        *(f"brainforge.{part}.{name}" for part in PARTS for name in find_packages(part)),
    ],
    package_dir={"brainforge": "brainforge", **{f"brainforge.{part}": part for part in PARTS}},
    package_data={
        "": ["py.typed", "*.proto", "*.pyi", "presets/*.yaml", "*.html", "*.css", "*.js"]
    },
    entry_points={"console_scripts": ["brainforge = brainforge.cli:main"]},
    install_requires=[
        "filelock>=3.13",
        "grpcio>=1.86,<1.87",  # unity_envs/wire/server.py calls its private core
        "keras>=3.16,<3.17",  # models/layers/keras_private.py uses its private state.
        "mlagents-envs==0.28.0",
        "numpy>=2,<2.6",  # TensorFlow 2.22 fails to import with 2.6
        "onnx>=1.17",
        "onnxruntime>=1.20",
        "optree>=0.14",
        "pillow>=13.0,<13.2",  # unity_envs/wire/sensors.py calls an undocumented decoder.
        "protobuf>=7.35.1",  # The *_pb2 modules refuse a version older than their generator.
        "psutil>=6",
        "pydantic>=2.14,<3",  # 2.13 fails to serialise the settings.
        "pyyaml>=6",
        "rich>=14",
        "tensorboard>=2.22,<2.23",  # trainers/metrics/tensorboard.py uses its private modules.
        "tensorflow>=2.22,<2.23",  # trainers/runtime/xla.py calls its private parts.
        "tf2onnx>=1.17,<2",
    ],
    extras_require={
        **EXTRAS,
        "all": ALL,
        # Not in `all`, because NVIDIA's libraries are several gigabytes, and only for Linux.
        "gpu": ["tensorflow[and-cuda]; sys_platform == 'linux'"],
        "dev": [
            *ALL,
            "grpcio-tools",
            "import-linter",
            "mypy",
            "pytest",
            "pytest-xdist",
            "ruff",
            "setuptools>=77",
            "types-protobuf",
            "types-psutil",
            "types-pyyaml",
            "uv",
        ],
    },
)
