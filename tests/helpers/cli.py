"""Runs the `leaktight` command in a subprocess."""

import subprocess
import sys


def build_command(*arguments):
    return [sys.executable, "-m", "leaktight", *map(str, arguments)]


def run_cli(*arguments, **options):
    return subprocess.run(build_command(*arguments), capture_output=True, encoding="utf-8", **options)
