"""What ADK has no public way to do. Check this file against each new ADK."""

import functools
from typing import Any

from google.adk import __version__
from google.adk.agents import LlmAgent
from google.adk.agents.context import Context
from google.adk.agents.llm.task._finish_task_tool import FinishTaskTool
from google.adk.flows.llm_flows.context._fencing import fence_schema_descriptions, fence_tool_description
from google.adk.tools import request_input  # type: ignore[attr-defined]  # ADK exports it lazily
from google.adk.tools._node_tool import NodeTool
from google.adk.tools.agent_tool import AgentTool, _SingleTurnAgentTool, _TaskAgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.exit_loop_tool import exit_loop
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.get_user_choice_tool import get_user_choice
from google.adk.tools.set_model_response_tool import SetModelResponseTool
from google.adk.tools.transfer_to_agent_tool import TransferToAgentTool, transfer_to_agent
from google.adk.utils._callback_pipeline import _run_callbacks
from google.adk.workflow import BaseNode, Workflow
from google.adk.workflow._parallel_worker import _ParallelWorker
from google.adk.workflow._tool_node import _ToolNode
from google.adk.workflow.utils._workflow_hitl_utils import confirmation_interrupt_id
from google.genai import types

from tollbar._caller import current_permit
from tollbar._frameworks import require

NODE_CONFIRMATION_PREFIX = confirmation_interrupt_id("")


def check_private_names() -> None:
    require("adk", BaseTool, "_get_declaration")
    require("adk", FunctionTool, "_detect_error_in_response")


def litellm_arguments(model: object) -> object:
    """The arguments that a LiteLlm adds to each request. Any other model has none."""
    if any(
        kind.__module__ == "google.adk.models.lite_llm" for kind in type(model).__mro__
    ):  # to import it needs `litellm`
        require("adk", model, "_additional_args")
    return getattr(model, "_additional_args", None)


def is_control_tool(tool: BaseTool) -> bool:
    """Whether a tool only steers ADK. A name proves nothing, since any tool can take one."""
    if type(tool) in (TransferToAgentTool, _SingleTurnAgentTool, _TaskAgentTool, SetModelResponseTool, FinishTaskTool):
        return True
    return isinstance(tool, FunctionTool) and tool.func in (
        transfer_to_agent,
        exit_loop,
        get_user_choice,
        request_input.func,
    )


def is_generator(tool: BaseTool) -> bool:
    if not isinstance(tool, FunctionTool):
        return False
    require("adk", tool, "_spec")
    return tool._spec.is_generator


def is_failure(tool: BaseTool, result: object) -> bool:
    detect = getattr(tool, "_detect_error_in_response", None)
    return bool(detect and detect(result) or isinstance(result, dict) and result.get("error"))


def is_own_failure(tool: BaseTool, result: object) -> bool:
    """Whether the function or the MCP server said so itself. ADK's other tools turn a timeout into an error too."""
    if _is_mcp(tool):
        return isinstance(result, dict) and "content" in result
    return type(tool).run_async is FunctionTool.run_async


def can_pause(context: Context) -> bool:
    """An older tool node ignores a plugin's request for confirmation."""
    return not isinstance(context.node, _ToolNode) or tuple(map(int, __version__.split(".")[:2])) >= (2, 17)


def declaration(tool: BaseTool) -> types.FunctionDeclaration | None:
    return tool._get_declaration()


def inside(part: BaseNode | BaseTool) -> list[BaseNode | BaseTool]:
    """What a node or a tool runs, apart from an agent's own tools."""
    if isinstance(part, AgentTool):
        return [part.agent]
    if isinstance(part, NodeTool):
        return [part.node]
    if isinstance(part, _ToolNode):
        return [part.tool]
    if isinstance(part, _ParallelWorker):
        require("adk", part, "_node")
        return [part._node]
    if isinstance(part, Workflow):
        return list(part.graph.nodes) if part.graph else []
    return list(getattr(part, "sub_agents", ()))


async def run_agents_after_tool(context: Context, **arguments: Any) -> Any:
    agent = context.get_invocation_context().agent
    if not isinstance(agent, LlmAgent) or isinstance(context.node, _ToolNode):
        return None
    callbacks: list[Any] = agent.canonical_after_tool_callbacks
    return await _run_callbacks(callbacks, lambda answer: answer is not None, tool_context=context, **arguments)


def fence(tool: BaseTool, shown: types.FunctionDeclaration) -> None:
    """Mark an MCP server's descriptions as untrusted, as ADK had done before they were replaced."""
    if _is_mcp(tool):
        shown.description = fence_tool_description(shown.description or "")
        if shown.parameters_json_schema is not None:
            shown.parameters_json_schema = fence_schema_descriptions(shown.parameters_json_schema)


def send_permits(tool: BaseTool) -> None:
    """Make an MCP tool put the running call's permit in `_meta`."""
    if _is_mcp(tool):
        kind: Any = type(tool)
        require("adk", kind, "_create_session")
        vars(tool)["_create_session"] = functools.partial(_session_with_permits, kind._create_session, tool)


def _is_mcp(tool: BaseTool) -> bool:
    # To import the class would need the package `mcp`.
    return any(kind.__module__.startswith("google.adk.tools.mcp_tool.") for kind in type(tool).__mro__)


async def _session_with_permits(create: Any, tool: BaseTool, **options: Any) -> Any:
    session = await create(tool, **options)
    session.call_tool = functools.partial(_call_with_permit, session)
    return session


def _call_with_permit(session: Any, *args: Any, meta: dict[str, str] | None = None, **options: Any) -> Any:
    if permit := current_permit():
        meta = {**(meta or {}), "tollbar/permit": permit}
    return type(session).call_tool(session, *args, meta=meta, **options)
