"""The cases in tests/corpus, which tests/corpus/README.md describes."""

import re
from dataclasses import dataclass
from pathlib import Path

CORPUS_DIRECTORY = Path(__file__).parents[1] / "corpus"
_CASE = re.compile(r"^## ([^\n]+)\n+```python( lint-only)?\n(.*?)^```", re.MULTILINE | re.DOTALL)
_MARKER = re.compile(r"(leak|suspect|note|clean): ([a-z-]+)( in prelude)?((?: \((?:lint|run): [a-z]+\))*)")
PRELUDE_LINE = 0  # The line number of a finding anywhere in the prelude.
_SPLIT_STATEMENT = "X_train, X_test, y_train, y_test = train_test_split(X, y)"


@dataclass(frozen=True)
class CorpusCase:
    prelude: str
    code: str
    is_runnable: bool

    @property
    def source(self):
        return self.prelude + self.code

    def get_actual_findings(self, report):
        """Return the (line, rule, severity) of each finding in `report`."""
        prelude_line_count = self.prelude.count("\n")
        findings = ((finding.location.line, finding.rule, finding.severity) for finding in report.findings)
        return [(line if line > prelude_line_count else PRELUDE_LINE, *rest) for line, *rest in findings]

    def get_expected_findings(self, command):
        """Return the (line, rule, severity) of each marker, with the known differences of `command` applied."""
        findings = set()
        for line_number, line in enumerate(self.source.splitlines(), 1):
            for severity, rule, in_prelude, differences in _MARKER.findall(line.partition("#")[2]):
                severities = dict(re.findall(r"(lint|run): ([a-z]+)", differences))
                findings.add((PRELUDE_LINE if in_prelude else line_number, rule, severities.get(command, severity)))
        return {finding for finding in findings if finding[2] != "clean"}


def read_prelude(directory_name):
    return (CORPUS_DIRECTORY / directory_name / "prelude.txt").read_text("utf-8")


def read_cases(directory_name):
    """Return the cases of one corpus directory, by "page: title"."""
    prelude = read_prelude(directory_name)
    cases = {}
    for page in sorted((CORPUS_DIRECTORY / directory_name).glob("*.md")):
        for title, is_lint_only, code in _CASE.findall(page.read_text("utf-8")):
            name = f"{page.stem}: {title}"
            assert name not in cases, f"duplicate case {name}"
            cases[name] = CorpusCase(prelude, code.replace("SPLIT", _SPLIT_STATEMENT), not is_lint_only)
    return cases
