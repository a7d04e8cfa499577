"""Every public function and class documents each parameter, with examples that run."""

import doctest
import inspect
import re

import pytest

import leaktight

IPYTHON_HOOKS = {"load_ipython_extension", "unload_ipython_extension"}
PUBLIC_OBJECTS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (leaktight, leaktight.holdout)
    for name in module.__all__
    if name not in IPYTHON_HOOKS and callable(getattr(module, name))
}
SPLITTERS = [leaktight.BlockKFold, leaktight.LinkedKFold, leaktight.WalkForward]
ENTRY_POINTS = {
    name: value for name, value in PUBLIC_OBJECTS.items() if inspect.isfunction(value) or value in SPLITTERS
}


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_docstring_describes_every_parameter_and_has_example(name):
    docstring = inspect.getdoc(ENTRY_POINTS[name])
    headings = re.findall(r"^([\w*, ]+?)(?: : .*)?$", docstring, re.MULTILINE)
    documented_names = {parameter.strip("* ") for heading in headings for parameter in heading.split(",")}
    assert set(inspect.signature(ENTRY_POINTS[name]).parameters) <= documented_names
    assert ">>> " in docstring


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    docstring = inspect.getdoc(PUBLIC_OBJECTS[name])
    assert docstring
    examples = doctest.DocTestParser().get_doctest(docstring, {"__name__": "__main__"}, name, None, None)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed == 0
