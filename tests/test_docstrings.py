"""Every public object has a docstring whose example runs."""

import doctest
import inspect

import matplotlib.pyplot as plt
import pytest

import sklearn_recog

PACKAGES = [name for name in sklearn_recog.__all__ if name[0].islower()]
OBJECTS = [
    f"{package}.{name}"
    for package in PACKAGES
    for name in getattr(sklearn_recog, package).__all__
    if name[0] != "_" and (name.startswith("make_") or not name.endswith("_scorer"))
]


@pytest.mark.parametrize("path", OBJECTS)
def test_example_runs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    package, name = path.split(".")
    public = getattr(getattr(sklearn_recog, package), name)
    assert ">>>" in public.__doc__
    text = public.__doc__
    if inspect.isclass(public):
        for method_name, method in vars(public).items():
            if inspect.isfunction(method) and method_name[0] != "_":
                assert inspect.getdoc(getattr(public, method_name)), method_name
                text += f"\n\n{method.__doc__}"
    example = doctest.DocTestParser().get_doctest(text, {}, path, None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.DocTestRunner(optionflags=flags).run(example).failed == 0
    plt.close("all")
