"""The reference is generated from docstrings, so each public name must have one."""

import inspect

import pytest

import tabrl


def public_names(package):
    for name in package.__all__:
        value = getattr(package, name)
        yield f"{package.__name__}.{name}", value
        if inspect.ismodule(value):
            yield from public_names(value)


PUBLIC = dict(public_names(tabrl))
FUNCTIONS = [name for name, value in PUBLIC.items() if inspect.isfunction(value)]


@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_name_has_a_docstring(name):
    value = PUBLIC[name]
    assert value.__doc__
    # A dataclass or named tuple without one is given its signature.
    assert not value.__doc__.startswith(f"{value.__name__}(")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_public_function_says_what_it_returns_and_raises(name):
    lines = inspect.getdoc(PUBLIC[name]).splitlines()
    assert "Returns:" in lines
    takes_nothing = not inspect.signature(PUBLIC[name]).parameters  # so nothing can be wrong
    assert "Raises:" in lines or takes_nothing
