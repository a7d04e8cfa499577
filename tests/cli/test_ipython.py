import nbformat
import pytest
from nbclient import NotebookClient

import leaktight

CELLS = [
    "%load_ext leaktight",
    "import numpy as np\nfrom sklearn.linear_model import Ridge\nrng = np.random.default_rng(0)",
    "def scale_rows(rows):\n    return rows / rows.std(axis=0)",
    "X, y = scale_rows(rng.normal(size=(80, 3))), rng.normal(size=80)\nX.shape",
    "%%time\nmodel = Ridge().fit(X[:60], y[:60])\nscore = model.score(X[60:], y[60:])",
    "print(model.score(X[60:], y[60:]) == score)",
    "%leaktight",
    "%unload_ext leaktight",
    "print({type(value).__module__ for value in scale_rows.__code__.co_consts}, len(scale_rows(X)))",
]


def test_kernel_prints_each_leak_once_and_report_on_demand(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))

    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [cell.outputs for cell in notebook.cells]
    stderr_texts = ["".join(output.text for output in cell if output.get("name") == "stderr") for cell in outputs]
    assert [number for number, text in enumerate(stderr_texts, 1) if text] == [5]
    assert "leak[fitted-before-split]" in stderr_texts[4]
    assert "cell 3:2" in stderr_texts[4]
    assert outputs[3][0].data["text/plain"] == "(80, 3)"
    assert outputs[5][0].text == "True\n"
    assert "Evaluations seen" in outputs[6][0].data["text/html"]
    assert outputs[8][0].text == "{'builtins'} 80\n"


@pytest.mark.parametrize("magic", ["print()\n%time ", "%%time\n"])
def test_timed_statement_is_located_at_its_own_line(tmp_path, magic):
    cells = [
        CELLS[1],
        "X, y = rng.normal(size=(80, 3)), rng.normal(size=80)",
        magic + "X = X / X.std(axis=0)",
        "Ridge().fit(X[:60], y[:60]).score(X[60:], y[60:])",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbformat.write(notebook, tmp_path / "timed.ipynb")

    [finding] = leaktight.run(tmp_path / "timed.ipynb").findings

    assert (finding.location.cell, finding.location.line) == (3, 2)
    assert finding.message.startswith("`X.std(axis=0)`")
