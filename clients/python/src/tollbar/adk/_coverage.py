"""Refuses the parts of an app that would act without the gate."""

from google.adk.agents import BaseAgent, LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.enterprise_search_tool import EnterpriseWebSearchTool
from google.adk.tools.google_maps_grounding_tool import GoogleMapsGroundingTool
from google.adk.tools.google_search_agent_tool import GoogleSearchAgentTool
from google.adk.tools.google_search_tool import GoogleSearchTool
from google.adk.tools.url_context_tool import UrlContextTool
from google.adk.tools.vertex_ai_search_tool import VertexAiSearchTool
from google.adk.workflow import BaseNode
from google.genai import types

from tollbar._requests import check_settings
from tollbar._transport import StartError
from tollbar.adk import _internals
from tollbar.adk._executor import SandboxExecutor

_LOCAL_AGENTS = (BaseAgent, LlmAgent, LoopAgent, ParallelAgent, SequentialAgent)
_PROVIDER_TOOLS = (
    EnterpriseWebSearchTool,
    GoogleMapsGroundingTool,
    GoogleSearchTool,
    UrlContextTool,
    VertexAiSearchTool,
)
_AT_PROVIDER = "the model's provider runs it. Use a function tool, or for Google Search a GoogleSearchAgentTool"


def _unguarded(what: str, why: str) -> StartError:
    return StartError(f"Tollbar cannot guard {what}: {why}.")


def check_run(plugin: BasePlugin, run: InvocationContext) -> None:
    _internals.check_private_names()
    first = run.plugin_manager.plugins[0]
    if first is not plugin:
        raise _unguarded(
            f"an app whose first plugin is {first.name}", "that could answer in its place. Put TollbarPlugin first"
        )
    if run.live_request_queue is not None or run.run_config and run.run_config.support_cfc:
        raise _unguarded("a live run", "its audio and streams cannot be screened. Use run_async, without support_cfc")


def check_agent(agent: BaseAgent) -> None:
    for kind in type(agent).__mro__:
        if issubclass(kind, BaseAgent) and kind.__module__.startswith("google.adk.") and kind not in _LOCAL_AGENTS:
            why = (
                f"a {kind.__name__} runs its tools elsewhere. Call it from a function tool, and list that in the policy"
            )
            raise _unguarded(f"the agent {agent.name}", why)
    if isinstance(agent, LlmAgent) and agent.code_executor and not isinstance(agent.code_executor, SandboxExecutor):
        why = "ADK runs the code without asking. Remove code_executor, or make it a tollbar.adk.SandboxExecutor"
        raise _unguarded(f"the {type(agent.code_executor).__name__} of {agent.name}", why)
    if isinstance(agent, LlmAgent):
        _check_model(agent.model)


def _check_model(model: object) -> None:
    """Check the fields with which ADK's LiteLLM and OpenAI classes add to a request."""
    check_settings(_internals.litellm_arguments(model))
    check_settings(getattr(model, "extra_request_args", None))
    for fallback in getattr(model, "models", ()):
        _check_model(fallback)


def check_tool(tool: BaseTool) -> None:
    what = f"the tool {tool.name}"
    if isinstance(tool, _PROVIDER_TOOLS):
        raise _unguarded(what, _AT_PROVIDER)
    if isinstance(tool, AgentTool) and not tool.include_plugins:
        raise _unguarded(what, "its agent runs without plugins. Set include_plugins=True")
    if _internals.is_generator(tool):
        raise _unguarded(what, "it streams its result. Return the whole result at once")
    if tool.is_long_running and not _internals.is_control_tool(tool):
        raise _unguarded(
            what, "it is long-running, and a call has one result. Return a ticket, and add a tool that looks it up"
        )


def check_request(request: LlmRequest, within: BaseTool | None) -> None:
    """Catch the provider's tools that `check_tool` does not know, by what they add to a request."""
    options = request.config.http_options
    check_settings({"cached_content": request.config.cached_content, "extra_body": options and options.extra_body})
    allowed = (
        {"function_declarations", "google_search"}
        if type(within) is GoogleSearchAgentTool
        else {"function_declarations"}
    )
    for group in request.config.tools or ():
        if not isinstance(group, types.Tool):
            raise _unguarded(f"the tool {group!r}", "the model's client runs it. Give it to the agent's `tools`")
        if kinds := group.model_dump(exclude_none=True, exclude=allowed):
            raise _unguarded(f"the tool {min(kinds)}", _AT_PROVIDER)


async def survey(root: BaseNode, context: ReadonlyContext) -> list[BaseTool]:
    """Check everything under a root, and return all its tools."""
    seen: dict[int, BaseNode | BaseTool] = {}
    waiting: list[BaseNode | BaseTool] = [root]
    while waiting:
        part = waiting.pop()
        if id(part) in seen:
            continue
        seen[id(part)] = part
        if isinstance(part, BaseTool):
            check_tool(part)
        if isinstance(part, BaseAgent):
            check_agent(part)
        if isinstance(part, LlmAgent):
            waiting += await part.canonical_tools(context)
        if type(part) is not GoogleSearchAgentTool:  # the search is judged as this tool's call
            waiting += _internals.inside(part)
    return [part for part in seen.values() if isinstance(part, BaseTool)]
