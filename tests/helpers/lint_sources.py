"""A leaky and a clean script for `lint`, and functions that write scripts and notebooks."""

import json
from pathlib import Path

LEARNING_LINE = "X = scaler.fit_transform(X)"
LEAKY = f"""\
import pandas as pd
from sklearn import linear_model, model_selection, preprocessing
X = pd.read_csv("données.csv")
y = X.pop("y")
scaler = preprocessing.StandardScaler()
model = linear_model.Ridge()
{LEARNING_LINE}
early, late, y_early, y_late = model_selection.train_test_split(X, y)
model.fit(early, y_early).score(late, y_late)
"""
CLEAN = LEAKY.replace(LEARNING_LINE, "X = X.fillna(0)")


def write_file(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def make_notebook(*sources, language="python", outputs=()):
    code = [{"cell_type": "code", "source": source.splitlines(True), "outputs": list(outputs)} for source in sources]
    cells = [{"cell_type": "markdown", "source": "# Title"}, *code]
    metadata = {"kernelspec": {"language": language}}
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": metadata, "cells": cells})


def get_locations(report):
    locations = (finding.location for finding in report.findings)
    return [(Path(location.path).as_posix(), location.cell, location.line) for location in locations]
