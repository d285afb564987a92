"""A new user's install, from the wheel and from a git URL, each in a fresh environment outside the checkout.

    uv run python benchmarks/installs.py 3.10 3.12 3.14 [--pip]

A Python is a version or a path, as uv takes it. The git URL gives the last commit, and the wheel the files as they are.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import next_port

ROOT = Path(__file__).parents[1]
SCRIPTS = "Scripts" if sys.platform == "win32" else "bin"
PLATFORMS = ("x86_64-pc-windows-msvc", "aarch64-apple-darwin")
NO_WHEELS = ("gym", "pettingzoo")  # ML-Agents 1.1.0 needs these, and they have no wheels.


def output_of(*command: str | Path, folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-3000:]}")
    return done.stdout


def trained(python: str, source: str, with_pip: bool) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder, scripts = Path(name), Path(name, ".venv", SCRIPTS)
        output_of("uv", "venv", "--python", python, *["--seed"] * with_pip, folder=folder)
        install = [scripts / "python", "-m", "pip", "install", "--no-compile"] if with_pip else ["uv", "pip", "install"]
        target = [] if with_pip else ["--python", folder / ".venv"]
        built = [*NO_WHEELS, *["unity-bridge"] * source.startswith("git+")]
        formats = ["--only-binary", ":all:", *(word for each in built for word in ("--no-binary", each))]
        output_of(*install, *target, *formats, source, folder=folder)
        has_host = any(scripts.glob("mlagents-learn*"))
        command = [scripts / "mlagents-learn"] if has_host else [scripts / "unity-bridge", "train"]
        output_of(scripts / "unity-bridge", "init", "--agent", "ppo", "--scene", "3DBall", folder=folder)
        log = output_of(
            *command, "ppo.yaml", "--env", "mock:3DBall", "--seed", "1", "--base-port", str(next_port()), folder=folder
        )
        version = output_of(scripts / "python", "--version", folder=folder).split()[1]
    score = re.findall(r"It scored ([\d.]+)", log)[0]
    return f"| {version} | {'mlagents-learn' if has_host else 'unity-bridge train'} | {score} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pythons", nargs="*", metavar="PYTHON")
    parser.add_argument("--pip", action="store_true", help="install with pip, and not with uv")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        output_of("uv", "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT, folder=folder)
        (wheel,) = folder.glob("*.whl")
        (folder / "wanted.txt").write_text(f"unity-bridge[cluster,gym] @ {wheel.as_uri()}", "utf-8")
        for platform in PLATFORMS:
            where = ["--python-version", "3.12", "--python-platform", platform, "--only-binary", ":all:"]
            pins = output_of("uv", "pip", "compile", "wanted.txt", *where, folder=folder)
            print(
                f"{platform}, 3.12, wheels alone:", *re.findall(r"^(?:torch|grpcio|onnxruntime|ray)==\S+", pins, re.M)
            )
        print("| From | Python | Command | The model's score |\n|---|---|---|---|")
        for python in arguments.pythons:
            for kind, source in (("wheel", str(wheel)), ("git", f"git+{ROOT.as_uri()}")):
                print(f"| {kind} {trained(python, source, arguments.pip)}", flush=True)


if __name__ == "__main__":
    main()
