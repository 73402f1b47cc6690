"""The public names must be kept: a later version may add to them, and do nothing else."""

import importlib
import inspect
import operator

import pytest
from kit import missing
from tollbar import Gate

# The parameters of each function and constructor, in order.
KEPT = {
    "tollbar": {
        "Caller": "agent user grants claims session",
        "Decision": "decision reason message evaluations rule record dry_run approval confirmable retry_after detected "
        "arguments permit result text tools",
        "Decision.explain": "self",
        "Gate": "policy state key_dir definitions url token caller timeout",
        "Gate.check": "self tool arguments caller cwd",
        "Gate.run": "self tool arguments caller",
        "Gate.report": "self call result error timeout",
        "Gate.prompt": "self text caller",
        "Gate.reply": "self text caller",
        "Gate.tools": "self definitions caller",
        "Gate.confirm": "self approval approved caller",
        "Gate.close": "self",
        "Refused": "decision",
        "StartError": "",
        "ToolError": "",
        "acting_as": "caller",
        "current_permit": "",
        "guard": "gate name ignore",
    },
    "tollbar.permit": {"InvalidPermit": "", "verify": "token jwks tool arguments"},
    "tollbar.adk": {"SandboxExecutor": "tool", "TollbarPlugin": "gate agent grants root stream"},
    "tollbar.testing": {"ScriptedModel": "turns", "call": "tool arguments", "play": "app messages plugins user"},
    "tollbar.langchain": {
        "GuardedToolNode": "gate tools caller other_tools",
        "GuardedToolNode.visible_tools": "self runtime",
        "TollbarMiddleware": "gate caller other_tools prompts stream",
    },
    "tollbar.openai_agents": {"guard_agent": "gate agent caller other_agents prompts"},
}


@pytest.mark.parametrize("module_name", KEPT)
def test_each_public_name_is_kept_and_documented(module_name):
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        missing(f"what {module_name} imports ({error})")
    assert set(module.__all__) == {name.partition(".")[0] for name in KEPT[module_name]}
    for name, parameters in KEPT[module_name].items():
        member = operator.attrgetter(name)(module)
        assert member.__doc__, name
        if kept := parameters.split():
            assert [each for each in inspect.signature(member).parameters if each in kept] == kept, name


@pytest.mark.parametrize("name", ["check", "run", "report", "prompt", "reply", "tools", "confirm"])
def test_an_async_twin_takes_the_same_parameters(name):
    twin = getattr(Gate, "a" + name)
    assert inspect.iscoroutinefunction(twin) and inspect.signature(twin) == inspect.signature(getattr(Gate, name))
