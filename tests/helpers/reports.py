"""Findings and reports for the tests of each format."""

from dataclasses import dataclass, replace

from leaktight.core import CheckResult, Cost, Finding, Location, Score, SourceAnnotation
from leaktight.reporting import Document, Report, Result

GIVEAWAY = Finding(
    "giveaway-feature",
    "suspect",
    "It is non-null for 96% of readmitted patients and 1% of the others.",
    "drop it",
    question="Is it available at prediction time?",
    columns=("discharge_code",),
    cost=Cost("roc_auc", 0.99, 0.86, (0.09, 0.17)),
)
DUPLICATES = Finding(
    "duplicate-rows",
    "leak",
    "They are duplicates of training rows; chance would give about 1.",
    "keep duplicates in one partition",
    test_rows=200,
    cost=Cost("roc_auc", 0.99, 0.97, (0.01, 0.03)),
)
SCALER = Finding(
    "fitted-before-split",
    "leak",
    "`scaler` learns from rows that become the test set",
    "split first, then fit `scaler` on `X_train` only",
    location=Location("train.py", 12),
    source_annotations=(
        SourceAnnotation(Location("train.py", 12), "X = scaler.fit_transform(X)", "fitted on all rows", 4, 27),
        SourceAnnotation(
            Location("train.py", 13),
            "X_train, X_test = train_test_split(X)",
            "split afterwards",
            18,
            37,
        ),
    ),
)


def make_audit_report(*findings, **changes):
    checks = [
        *(CheckResult(finding.rule, "found") for finding in findings),
        CheckResult("group-overlap", "passed"),
        CheckResult("time-overlap", "skipped", "no column holds a time"),
    ]
    score = Score("roc_auc", 0.99, 0.84, (0.80, 0.88), baseline=0.5)
    repair = "leaktight split visits.csv --target readmitted --out clean/"
    report = Report("audit", "visits.csv", list(findings), checks, score=score, repair=repair)
    return replace(report, **changes)


def make_lint_report(*findings, **changes):
    checks = [CheckResult(finding.rule, "found") for finding in findings]
    return replace(Report("lint", "4 files", list(findings), checks), **changes)


def make_report_with_text(text):
    """Return a report with `text` in every field that can contain user input."""
    location = Location(text, 1)
    data_finding = replace(
        GIVEAWAY,
        message=f"`{text}` is non-null, and so is {text}",
        columns=(text,),
        evidence={"rows": [{text: text}]},
    )
    code_finding = replace(
        SCALER, location=location, source_annotations=(SourceAnnotation(location, text, text, 0, 1),), fix=f"do\n{text}"
    )
    details = {"features": [{"name": text, "alone": 0.9, "weight": 0.5}]}
    return make_audit_report(data_finding, code_finding, subject=text, repair=text, remarks=(text,), details=details)


@dataclass(frozen=True, repr=False)
class BlockResult(Result):
    blocks: list

    def to_dict(self):
        return {}

    def build_document(self):
        return Document("A result", "It went well. Here is more.", self.blocks)
