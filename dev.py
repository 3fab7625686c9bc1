"""Sets up .venv where needed, then runs one task in it. It needs nothing but Python."""

import argparse
import os
import platform
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

# Before the first annotation, which an older Python could not evaluate.
if not (3, 11) <= sys.version_info[:2] <= (3, 13):
    sys.exit(
        f"brainforge needs Python 3.11, 3.12 or 3.13, and this is {sys.version.split()[0]}. "
        "Install one of them, and run `python3.13 dev.py` (on Windows, `py -3.13 dev.py`)."
    )

if sysconfig.get_platform() in ("win32", "win-arm64") or platform.mac_ver()[2] == "x86_64":
    sys.exit(
        "TensorFlow has no wheel for this Python: none for Intel Macs, for Windows on ARM or for "
        "32 bits. docs/platforms.md lists the platforms that work."
    )

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
LOWEST_VENV = ROOT / ".tools" / "lowest"
PROGRAMS = "Scripts" if os.name == "nt" else "bin"
# Between them, these use every library in setup.py.
LOWEST_TESTS = [
    "tests/config",  # pydantic, PyYAML
    "tests/models/onnx",  # Keras, onnx, onnxruntime, tf2onnx
    "tests/runs/test_run_results.py",  # TensorFlow, TensorBoard
    "tests/runs/test_run_stopping.py",  # filelock, rich
    "tests/trainers/cluster/test_connection.py::test_the_private_cluster_keeps_to_itself",  # Ray
    "tests/trainers/data",  # NumPy, optree
    "tests/trainers/tools/sweep/test_sweep_parts.py",  # Optuna
    "tests/trainers/tools/test_report.py",  # Jinja, Plotly
    "tests/unity_envs/players/test_launch.py",  # psutil
    "tests/unity_envs/wire",  # grpcio, mlagents-envs, Pillow, protobuf
    "tests/unity_envs/wrappers",  # Gymnasium, PettingZoo
]


def demo(arguments: list[str]) -> None:
    """Train the built-in ball. More arguments go to `brainforge train`."""
    install(".")
    flags = ["--scene", "ball", "--run-id", "demo", "--force", "--base-port", "0"]
    run("brainforge", "train", *flags, *arguments)


def test(arguments: list[str]) -> None:
    """Run the tests on two workers. More arguments go to pytest."""
    install(".[dev]")
    run("pytest", "-n", "2", "--dist", "loadfile", *arguments)


def lowest(arguments: list[str]) -> None:
    """Run some tests on the lowest versions that setup.py allows. More arguments go to pytest."""
    install(".[dev]")
    run("uv", "venv", "--quiet", "--clear", "--python", sys.executable, str(LOWEST_VENV))
    add = ["pip", "install", "--quiet", "--python", str(LOWEST_VENV), "--only-binary", ":all:"]
    # The extra `dev` stays out, because its tools would lift some versions above our bounds.
    run("uv", *add, "--resolution", "lowest-direct", "--editable", ".[all]")
    run("uv", *add, "pytest", "pytest-xdist")
    run("uv", *add, "--no-deps", "grpcio-tools")
    quick = ["-n", "2", "--dist", "loadfile", "-m", "not slow and not reference"]
    run("pytest", *quick, *LOWEST_TESTS, *arguments, environment=LOWEST_VENV)


def lint(arguments: list[str]) -> None:
    """Check the style, the types and the direction of imports."""
    install(".[dev]")
    run("ruff", "check", *arguments)
    run("ruff", "format", "--check")
    run("mypy")
    run("lint-imports")


def proto(arguments: list[str]) -> None:
    """Regenerate the *_pb2 modules from the .proto files."""
    install(".[dev]")
    files = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("unity_envs/**/*.proto"))
    outputs = ["--python_out=.", "--pyi_out=."]
    run("python", "-m", "grpc_tools.protoc", "-I.", *outputs, *files, *arguments)


def install(requirement: str) -> None:
    """Install `requirement` into .venv, unless that was done with the current setup.py."""
    origin, owner = VENV / "made-for", f"{ROOT}\n{sys.version}".encode()
    if not (origin.exists() and origin.read_bytes() == owner):
        try:
            venv.create(VENV, clear=True, symlinks=os.name != "nt", with_pip=True)
        except subprocess.CalledProcessError:
            sys.exit("This Python cannot make a virtual environment. Install python3-venv.")
        origin.write_bytes(owner)
    receipt, recipe = VENV / f"installed{requirement}.txt", (ROOT / "setup.py").read_bytes()
    if not (receipt.exists() and receipt.read_bytes() == recipe):
        print(f"Installing brainforge and its dependencies into {VENV} ...", flush=True)
        run("python", "-m", "pip", "install", "--quiet", "--editable", requirement)
        receipt.write_bytes(recipe)


def run(program: str, *arguments: str, environment: Path = VENV) -> None:
    """Run a program of a virtual environment, and exit if it fails."""
    process = subprocess.Popen([environment / PROGRAMS / program, *arguments], cwd=ROOT)
    # Ctrl-C reaches the program too, and a trainer needs time to save.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    if process.wait():
        sys.exit(process.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tasks = parser.add_subparsers(required=True, metavar="TASK")
    for task in (demo, test, lowest, lint, proto):
        tasks.add_parser(task.__name__, help=task.__doc__, add_help=False).set_defaults(task=task)
    options, arguments = parser.parse_known_args()
    options.task(arguments)


if __name__ == "__main__":
    main()
