"""Runs the code that a model writes in the gate's sandbox."""

import asyncio
import base64
import contextlib
import threading
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.code_executors.base_code_executor import BaseCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionInput, CodeExecutionResult, File
from google.adk.plugins.base_plugin import BasePlugin

from tollbar._caller import Caller
from tollbar._gate import Gate
from tollbar._transport import StartError

# ADK tells the model a file's name, and no folder.
_ENTER_INPUT = '__import__("os").chdir("/input")\n'
_ENDINGS = {
    "timedOut": "It ran out of time.",
    "outOfMemory": "It ran out of memory.",
    "outputCut": "It printed too much.",
}


@dataclass(frozen=True)
class Host:
    """What the plugin leaves for an executor, which ADK calls on a thread with a copy of the agent's context."""

    plugin: BasePlugin
    gate: Gate
    caller: Callable[[ReadonlyContext], Coroutine[Any, Any, Caller]]
    loop: asyncio.AbstractEventLoop
    thread: int = field(default_factory=threading.get_ident)


host: ContextVar[Host | None] = ContextVar("tollbar.adk.host", default=None)


class SandboxExecutor(BaseCodeExecutor):
    """Has the gate of the app's TollbarPlugin judge and run each block of code, as that plugin's caller."""

    tool: str = "run_python"
    """A tool that has `sandbox` in the policy."""

    def model_post_init(self, context: Any, /) -> None:
        if self.stateful or self.timeout_seconds is not None:
            raise ValueError(
                "a sandbox keeps no state, and its timeout is the policy's; remove stateful and timeout_seconds"
            )

    def execute_code(
        self, invocation_context: InvocationContext, code_execution_input: CodeExecutionInput
    ) -> CodeExecutionResult:
        at = host.get()
        if at is None or at.plugin not in invocation_context.plugin_manager.plugins:
            raise StartError("A SandboxExecutor runs code through the app's gate. Add TollbarPlugin to the app.")
        if at.thread == threading.get_ident():
            raise StartError("A SandboxExecutor would block the event loop. Call it through asyncio.to_thread.")
        arguments: dict[str, Any] = {"code": code_execution_input.code}
        if files := code_execution_input.input_files:
            try:
                arguments = {
                    "code": _ENTER_INPUT + arguments["code"],
                    "files": {file.name: _text(file) for file in files},
                }
            except UnicodeDecodeError:
                return CodeExecutionResult(stderr="Not run: the sandbox takes only input files that are UTF-8 text.")
        # A function that gives the grants may need the app's own loop.
        caller = asyncio.run_coroutine_threadsafe(at.caller(ReadonlyContext(invocation_context)), at.loop).result()
        decision = at.gate.run(self.tool, arguments, caller=caller)
        return _translate(decision.result) if decision else CodeExecutionResult(stderr=decision.explain())


def _text(file: File) -> str:
    if isinstance(file.content, bytes):
        return file.content.decode()
    raw = file.content.encode()
    with contextlib.suppress(ValueError):  # ADK keeps its own in base64
        raw = base64.b64decode(raw, validate=True)
    return raw.decode()


def _translate(result: dict[str, Any]) -> CodeExecutionResult:
    """ADK takes any stderr for a failure, and then shows the model nothing else."""
    printed, code = result["stdout"] + result["stderr"], result["exitCode"]
    if code == 0:
        return CodeExecutionResult(stdout=printed, exit_code=0)
    why = next((text for name, text in _ENDINGS.items() if result[name]), f"It exited with {code}.")
    return CodeExecutionResult(stderr=f"{printed}\n{why}".lstrip("\n"), exit_code=code)
