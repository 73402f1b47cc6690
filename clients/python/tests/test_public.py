"""What the public names have in common. The Go package internal/testing/compat holds them against a baseline."""

import importlib
import inspect

import pytest
from kit import missing
from tollbar import Gate


@pytest.mark.parametrize("suffix", ["", ".permit", ".adk", ".testing", ".langchain", ".openai_agents", ".pydantic_ai"])
def test_each_public_name_is_documented(suffix):
    try:
        module = importlib.import_module("tollbar" + suffix)
    except ImportError as error:
        missing(f"what tollbar{suffix} imports ({error})")
    assert module.__all__ and [name for name in module.__all__ if not getattr(module, name).__doc__] == []


@pytest.mark.parametrize("name", ["check", "run", "report", "prompt", "reply", "tools", "confirm"])
def test_an_async_twin_takes_the_same_parameters(name):
    twin = getattr(Gate, "a" + name)
    assert inspect.iscoroutinefunction(twin) and inspect.signature(twin) == inspect.signature(getattr(Gate, name))
