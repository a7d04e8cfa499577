"""Every example in the manual runs, and every link resolves."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from helpers.cli import run_cli
from nbclient import NotebookClient

ROOT = Path(__file__).parent.parent
CODE_BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RULE_REFERENCE = ROOT / "docs/rules.md"
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/**/*.md")) - {RULE_REFERENCE})]


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("generated") / "example"
    assert run_cli("example", directory).returncode == 0
    return directory


@pytest.fixture(autouse=True)
def change_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def run_commands(block):
    for command in re.findall(r"^\$ (.*)", block.replace("\\\n", ""), re.MULTILINE):
        program, *arguments = shlex.split(command, comments=True)
        result = subprocess.run([shutil.which(program), *arguments], capture_output=True, text=True)
        assert result.returncode in (0, 1), f"{command}\n{result.stderr}"
        assert "Traceback" not in result.stderr, f"{command}\n{result.stderr}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if CODE_BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_page_examples_run(page, example_directory):
    shutil.copytree(example_directory, "example")
    namespace = {"__name__": "__main__"}
    for language, block in CODE_BLOCK.findall(page.read_text("utf-8")):
        if language == "console":
            run_commands(block)
        elif file_header := re.match(r"# file: (\S+)\n", block):
            Path(file_header[1]).write_text(block[file_header.end() :], "utf-8")
        else:
            exec(compile(block, page.name, "exec"), namespace)


def test_rule_reference_equals_explain_output():
    assert RULE_REFERENCE.read_text("utf-8") == run_cli("explain", "--all").stdout


def test_tutorial_notebook_runs():
    notebook = nbformat.read(ROOT / "docs/leaky_to_honest.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300).execute()
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")


def test_relative_links_resolve():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
