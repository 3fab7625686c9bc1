"""Sets up .venv where needed, then runs one task in it. Needs nothing but Python."""

import argparse
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

# Before the first annotation, which an older Python could not evaluate.
if not (3, 11) <= sys.version_info[:2] <= (3, 13):
    sys.exit(
        f"brainforge needs Python 3.11, 3.12 or 3.13, and this is {sys.version.split()[0]}. "
        "Install one of them, and run `python3.13 dev.py` (on Windows, `py -3.13 dev.py`)."
    )

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")


def demo(arguments: list[str]) -> None:
    """Train the built-in ball. More arguments go to `brainforge train`."""
    install(".")
    flags = ["--scene", "ball", "--run-id", "demo", "--force", "--base-port", "0"]
    run("brainforge", "train", *flags, *arguments)


def test(arguments: list[str]) -> None:
    """Run the tests on two workers. More arguments go to pytest."""
    install(".[dev]")
    run("pytest", "-n", "2", "--dist", "loadfile", *arguments)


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
    """Does nothing if `requirement` is installed from today's setup.py."""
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


def run(program: str, *arguments: str) -> None:
    """Runs one of .venv's programs, and exits if it fails."""
    process = subprocess.Popen([PROGRAMS / program, *arguments], cwd=ROOT)
    # Ctrl-C reaches the program too, and a trainer needs time to save.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    if process.wait():
        sys.exit(process.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tasks = parser.add_subparsers(required=True, metavar="TASK")
    for task in (demo, test, lint, proto):
        tasks.add_parser(task.__name__, help=task.__doc__, add_help=False).set_defaults(task=task)
    options, arguments = parser.parse_known_args()
    options.task(arguments)


if __name__ == "__main__":
    main()
