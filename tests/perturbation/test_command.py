import json
import subprocess
import sys

FEATURES = """
def build(table):
    table["tomorrow"] = table["close"].shift(-1)
    table["yesterday"] = table["close"].shift(1)
    return table
"""


def test_cli_reports_line_that_computes_leaky_column(tmp_path):
    (tmp_path / "features.py").write_text(FEATURES)
    rows = [f"2024-01-{day:02},{day * 37 % 23 + 0.5}" for day in range(1, 31)]
    (tmp_path / "prices.csv").write_text("\n".join(["date,close", *rows]))
    arguments = ["lookahead", "features.py:build", "prices.csv", "--time", "date", "--format", "json"]

    process = subprocess.run([sys.executable, "-m", "leaktight", *arguments], cwd=tmp_path, capture_output=True)

    [finding] = json.loads(process.stdout)["findings"]
    assert process.returncode == 1
    assert finding["columns"] == ["tomorrow"]
    assert (finding["location"]["path"], finding["location"]["line"]) == ("features.py", 3)
