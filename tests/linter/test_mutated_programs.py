"""`lint` raises no internal error on corpus cases whose expressions are mutated at random."""

import ast
import copy
import random

import pytest
from helpers.corpus import read_cases, read_prelude
from helpers.lint_sources import write_file

import leaktight

PRELUDE = read_prelude("csv_input")
CASE_SOURCES = [case.code for case in read_cases("csv_input").values()]
EDGE_CASE_VALUES = "None () [] {} '' 0 -1 1e999 ... b'' [[]] {**X} [*X] (X,y) X[:] X[()] lambda:X pd model"
NODES = [node for source in CASE_SOURCES for node in ast.walk(ast.parse(source))]
ATTRIBUTE_NAMES = [node.attr for node in NODES if isinstance(node, ast.Attribute)]
PROGRAMS_PER_BATCH = 50


def is_loaded_value(node):
    is_value = isinstance(node, ast.Name | ast.Call | ast.Subscript | ast.Constant | ast.Compare)
    return is_value and not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


VALUE_NODES = [node for node in NODES if is_loaded_value(node)]


class ProgramMutator(ast.NodeTransformer):
    def __init__(self, seed):
        self.generator = random.Random(seed)

    def visit(self, node):
        draw = self.generator.random()
        if isinstance(node, ast.JoinedStr):
            return node
        if is_loaded_value(node) and draw < 0.03:
            return ast.parse(self.generator.choice(EDGE_CASE_VALUES.split()), mode="eval").body
        if is_loaded_value(node) and draw < 0.06:
            return copy.deepcopy(self.generator.choice(VALUE_NODES))
        if isinstance(node, ast.Attribute) and draw < 0.1:
            node.attr = self.generator.choice(ATTRIBUTE_NAMES)
        if isinstance(node, ast.Call) and draw > 0.9:
            node.args = self.generator.sample(node.args, self.generator.randint(0, len(node.args)))
        return self.generic_visit(node)

    def generate_program(self):
        tree = ast.parse("".join(self.generator.sample(CASE_SOURCES, 4)))
        return PRELUDE + ast.unparse(self.visit(tree))


@pytest.mark.parametrize("batch_index", range(5))
def test_mutated_programs_are_analyzed_completely(batch_index):
    for seed in range(batch_index * PROGRAMS_PER_BATCH, (batch_index + 1) * PROGRAMS_PER_BATCH):
        write_file(f"{seed}.py", ProgramMutator(seed).generate_program())
    report = leaktight.lint(".")
    assert report.details["skipped"] == []
    assert report.findings
    assert all(report.render(output_format) for output_format in ("text", "json", "sarif", "github"))
