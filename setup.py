import pathlib
import re

import setuptools

HERE = pathlib.Path(__file__).parent

setuptools.setup(
    name="dopamine_cs",
    version=re.search(r'__version__ = "(.+)"', (HERE / "dopamine_cs/__init__.py").read_text())[1],
    description="An Atari agent that learns from off-policy data by correcting covariate shift",
    license="Apache-2.0",
    python_requires=">=3.11,<3.14",  # Dopamine needs pygame, which has no build for 3.14.
    packages=[*setuptools.find_packages(include=["dopamine_cs*"]), "dopamine_cs.configs"],
    package_dir={"dopamine_cs.configs": "configs"},
    package_data={"": ["*.gin", "*.csv", "*.html"]},
    install_requires=[
        "absl-py>=2",
        "ale-py>=0.12.1,<0.13",
        "dopamine-rl==4.1.2",
        "gin-config==0.5.0",
        "gymnasium>=1.1",
        "keras>=3",
        "matplotlib>=3.8",
        "numpy>=2",
        "opencv-python>=4.10",
        "pandas>=2.2",
        "pillow",
        "psutil>=5.9",
        "scipy>=1.15",
        "submitit>=1.5.4,<1.6",
        "tensorboard",
        "tensorflow>=2.22,<2.23",
        "tqdm>=4.66",
    ],
    extras_require={
        "gpu": [
            "tensorflow[and-cuda]",
            "nvidia-cudnn-cu12<9.11",  # Later ones have dropped P100 and V100 cards.
            # No such version exists, so pip stops and shows it. The ARM wheel would install, and never use a GPU.
            "tensorflow==0+has.no.cuda.on.arm; platform_machine != 'x86_64'",
        ],
        "minatar": ["minatar>=1.0.15"],  # GPL-3, so never required.
        "minari": ["minari[arrow,hdf5]>=0.6"],
        "wandb": ["wandb>=0.19.10"],
        # The client, and what it needs for a local database. The whole package does not install beside TensorFlow.
        "mlflow": ["mlflow-skinny>=3", "alembic", "sqlalchemy"],
        "dev": [
            "alembic",
            "minari[arrow,hdf5]>=0.6",
            "minatar>=1.0.15",
            "mlflow-skinny>=3",
            "mypy",
            "pytest",
            "pytest-xdist",
            "ruff",
            "sqlalchemy",
            "wandb>=0.19.10",
        ],
    },
)
