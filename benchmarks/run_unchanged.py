"""Run scripts with and without tracing, and compare their output, figures, files and status.

Give it the quick scripts of `examples/` in scikit-learn's and imbalanced-learn's source
distributions. Needs `pip install matplotlib`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

# A Matplotlib backend whose `show` prints a checksum of each figure's pixels.
BACKEND = """
import zlib
from matplotlib.backends.backend_agg import FigureCanvasAgg as FigureCanvas
def show(*arguments, **keywords):
    from matplotlib import pyplot
    for figure in map(pyplot.figure, pyplot.get_fignums()):
        print("figure", zlib.crc32(figure.canvas.print_to_buffer()[0]))
    pyplot.close("all")
"""


def record_effects(command: list[str], support_directory: str) -> tuple[int, dict[str, Any]]:
    environment = {"MPLBACKEND": "module://checksums", "PYTHONPATH": support_directory, "PYTHONHASHSEED": "0"}
    with tempfile.TemporaryDirectory() as directory:
        process = subprocess.run(command, cwd=directory, capture_output=True, env=os.environ | environment)
        paths = filter(Path.is_file, Path(directory).rglob("*"))
        files = {path.relative_to(directory): path.read_bytes() for path in paths}
    return process.returncode, {"stdout": process.stdout, "stderr": process.stderr, "files": files}


def compare_runs(script: Path, support_directory: str) -> str:
    output, python = Path(support_directory, "report.json"), [sys.executable, str(script)]
    output.unlink(missing_ok=True)
    status, untraced = record_effects(python, support_directory)
    run_command = [sys.executable, "-m", "leaktight", "run", "--output", str(output), str(script)]
    _, traced = record_effects(run_command, support_directory)
    report = json.loads(output.read_text())
    changed = [name for name in untraced if untraced[name] != traced[name]]
    changed += ["status"] * (status != report["status"])
    verdict = ", ".join(changed) or "nothing"
    if changed and record_effects(python, support_directory) != (status, untraced):
        verdict = "unknown: two plain runs differ"
    alarms = (finding for finding in report["findings"] if finding["severity"] != "note")
    alarm_text = ", ".join(f"{finding['rule']} at {finding['location']['line']}" for finding in alarms)
    counts = " | ".join(str(len(report[key])) for key in ("evaluations", "faults"))
    return f"| {script.name} | {status} | {verdict} | {counts} | {alarm_text} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", type=Path, nargs="+")
    scripts = parser.parse_args().scripts
    print("| Script | Status | Changed | Evaluations | Faults | Alarms |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as support_directory:
        Path(support_directory, "checksums.py").write_text(BACKEND)
        # Scripts that seed nothing then repeat themselves, unless their random stream is touched.
        Path(support_directory, "sitecustomize.py").write_text("import numpy\nnumpy.random.seed(0)")
        for script in scripts:
            print(compare_runs(script.resolve(), support_directory), flush=True)
