"""Set up a virtual environment, then try Leaktight or test it. It needs only Python and pip.

python dev.py example        audit a small generated table
python dev.py test [ARG]...  run the tests; any further arguments go to pytest
python dev.py check          run the linter, the type checker and the import rules
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV_DIRECTORY = Path(os.environ.get("LEAKTIGHT_VENV", ROOT / ".venv")).absolute()
SCRIPTS_DIRECTORY = VENV_DIRECTORY / ("Scripts" if os.name == "nt" else "bin")


def run_program(program: str, *arguments: str) -> int:
    path = os.pathsep.join([str(SCRIPTS_DIRECTORY), os.environ.get("PATH", "")])
    command = [str(SCRIPTS_DIRECTORY / program), *arguments]
    return subprocess.call(command, cwd=ROOT, env=os.environ | {"PATH": path})


def install_project(*extras: str) -> None:
    if not shutil.which("pip", path=SCRIPTS_DIRECTORY):
        venv.create(VENV_DIRECTORY, with_pip=True, symlinks=os.name != "nt")
    print(f"Installing Leaktight in {VENV_DIRECTORY} ...", file=sys.stderr)
    project = f".[{','.join(extras)}]" if extras else "."
    if run_program("python", "-m", "pip", "install", "-q", "--disable-pip-version-check", "-e", project):
        sys.exit("pip could not install Leaktight: see its message above.")


def run_example() -> int:
    install_project()
    audit_arguments = ["audit", "example/visits.csv", "--target", "readmitted", "--fail-on", "never"]
    return run_program("leaktight", "example") or run_program("leaktight", *audit_arguments)


def run_tests(*arguments: str) -> int:
    install_project("test", *(["spark"] if shutil.which("java") else []))
    return run_program("pytest", "-n", "auto", "--dist", "loadgroup", *arguments)


def run_checks() -> int:
    install_project("test", "spark", "check")
    commands = [
        ("ruff", "check"),
        ("ruff", "format", "--check"),
        ("mypy",),
        ("mypy", "--platform", "win32"),  # Finds uses of modules that Windows lacks.
        ("lint-imports",),
    ]
    return max(run_program(*command) for command in commands)


if __name__ == "__main__":
    if sys.version_info < (3, 15):  # noqa: UP036 (the user's Python runs this file)
        sys.exit("Leaktight needs Python 3.15 or newer.")
    task, task_arguments = (sys.argv[1:] or [""])[0], sys.argv[2:]
    if task not in ("example", "test", "check"):
        sys.exit(__doc__)
    sys.exit(run_tests(*task_arguments) if task == "test" else run_example() if task == "example" else run_checks())
