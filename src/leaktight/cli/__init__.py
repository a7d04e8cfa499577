"""The command line. It parses options and prints results, and has no logic of its own."""

import gc

lazy from leaktight.cli.app import run_application


def main() -> None:
    gc.disable()  # Imports create no garbage. Collection resumes once the command is known.
    run_application()
