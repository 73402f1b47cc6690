"""Puts each call of a Pydantic AI run through the gate, and follows it across a pause."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
    ToolApproved,
    ToolDenied,
    ToolReturn,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelResponse, RetryPromptPart

from tollbar._adapter import Toolbox, refusal
from tollbar._caller import Caller, holding, permit
from tollbar._decision import Decision
from tollbar._frameworks import as_told
from tollbar._gate import Gate, paused
from tollbar._guard import check_error, whole
from tollbar._pydantic_history import last_response, nonce_of_yes, note, note_of, note_own_pause, output_members

Run = Callable[[dict[str, Any]], Awaitable[Any]]  # runs a tool with the judged arguments


@dataclass
class Calls:
    """Judges and reports the calls of one run."""

    gate: Gate
    toolbox: Toolbox
    caller: Caller | None
    pause: bool | None

    async def make(
        self, name: str, arguments: dict[str, Any], written: dict[str, Any], ctx: RunContext[Any], run: Run
    ) -> Any:
        """Run a call if it is allowed, and return what the model may see.

        `written` is the arguments before validation.
        """
        call = await self._judge(name, arguments, written, ctx)
        if not call:
            return ToolDenied(refusal(call))
        try:
            result = await self.run_allowed(call, run)
        except CallDeferred:
            note(ctx, {"event": call._event["id"], "tool": name})
            raise
        except ApprovalRequired:
            note_own_pause(ctx, call._event["id"])
            raise
        return await self._screen_result(call, result)

    async def run_allowed(self, call: Decision, run: Run) -> Any:
        """Run an allowed call with its permit, and report it if it fails."""
        try:
            with holding(permit, call.permit):
                return whole(await run(call.arguments))
        except CallDeferred:  # its result comes later
            raise
        except ApprovalRequired:  # the tool runs again from its start, and that call replaces this one
            await self.gate._asend(paused(call))
            raise
        except BaseException as error:
            told = as_told(error)
            check_error(await self.gate.areport(call, told), told)
            raise

    async def _judge(
        self, name: str, arguments: dict[str, Any], written: dict[str, Any], ctx: RunContext[Any]
    ) -> Decision:
        """Decide a call, or defer it.

        An ask charges nothing, and the call comes here again once the app approves it.
        """
        nonce = nonce_of_yes(ctx)
        call = await self.toolbox.acheck(name, arguments, self.caller, nonce, invocation=ctx.tool_call_id)
        if call.decision != "ask" or call.approval is None:
            return call
        if ctx.tool_call_approved:
            if not call.confirmable:  # the app's yes counts only as that of the call's own user
                return call
            is_overridden = _is_overridden(written, ctx)
            if _was_asked(call, ctx, is_overridden):
                await self.gate.aconfirm(call.approval, True, caller=self.caller)
                return await self.toolbox.acheck(name, arguments, self.caller, nonce, invocation=ctx.tool_call_id)
            if is_overridden:  # a second pause would go back to the model's own arguments
                return call
        can_pause = _takes_deferred_calls(ctx) if self.pause is None else self.pause
        if not can_pause:
            return call
        question = {"approval": call.approval, "message": call.message, "rules": _asking_rules(call)}
        note(ctx, question)
        raise ApprovalRequired({**question, "confirmable": call.confirmable})

    async def _screen_result(self, call: Decision, result: Any) -> Any:
        if isinstance(result, ToolReturn) and result.content:
            report = await self.gate.areport(call, {"return_value": result.return_value, "content": result.content})
            return replace(result, **report.result) if report else refusal(report)
        if isinstance(result, ToolReturn):
            report = await self.gate.areport(call, result.return_value)
            return replace(result, return_value=report.result) if report else refusal(report)
        report = await self.gate.areport(call, result)
        return report.result if report else refusal(report)

    async def screen_supplied(self, response: ModelResponse | None, call_id: str, result: Any) -> Any:
        """Report what the app supplies for a deferred call as that call's result. An answer to an ask is no result."""
        if isinstance(result, (ToolApproved, ToolDenied)):
            return result
        noted = note_of(response, call_id)
        event = self.gate._event(
            "call", self.caller, id=noted.get("event", secrets.token_hex(12)), tool=noted.get("tool")
        )
        call = Decision(
            decision="allow", reason="ok", _event=event
        )  # the gate withholds the result if it allowed no such call
        if isinstance(result, (ModelRetry, ToolFailed, RetryPromptPart)):
            text = result.model_response() if isinstance(result, RetryPromptPart) else result.message
            report = await self.gate.areport(call, text, error=True)
            if report and report.result == text:
                return result
            return ToolFailed(report.result if report else refusal(report))
        screened = await self._screen_result(call, result)
        return screened if isinstance(screened, ToolReturn) else ToolReturn(screened)

    def screen_handlers(self, ctx: RunContext[Any]) -> None:
        """Screen what a `HandleDeferredToolCalls` supplies.

        No hook lies between it and the run, so wrap the step's manager.
        """
        manager = ctx.tool_manager
        if manager is None or "resolve_deferred_tool_calls" in vars(manager):
            return
        resolve = manager.resolve_deferred_tool_calls

        async def resolve_and_screen(requests: DeferredToolRequests, **options: Any) -> Any:
            results = await resolve(requests, **options)
            if results is None:
                return None
            response = last_response(ctx)
            calls = {key: await self.screen_supplied(response, key, result) for key, result in results.calls.items()}
            return replace(results, calls=calls)

        vars(manager)["resolve_deferred_tool_calls"] = resolve_and_screen


def _was_asked(ask: Decision, ctx: RunContext[Any], is_overridden: bool) -> bool:
    """Whether the app's yes is to this ask.

    The history's arguments, or the reasons to ask, may have changed since the pause.
    """
    noted = note_of(last_response(ctx), ctx.tool_call_id)
    if "approval" not in noted:  # the tool itself asked, about the whole call
        return True
    has_new_reason = not set(_asking_rules(ask)) <= set(noted["rules"])
    return not has_new_reason and (is_overridden or noted["approval"] == ask.approval)


def _asking_rules(ask: Decision) -> list[str]:
    return [each.get("rule", "") for each in ask.evaluations if each.get("verdict") == "ask"]


def _is_overridden(arguments: dict[str, Any], ctx: RunContext[Any]) -> bool:
    """Whether the app gave other arguments than the history has, as with `override_args`."""
    response = last_response(ctx)
    calls = [call for call in response.tool_calls if call.tool_call_id == ctx.tool_call_id] if response else []
    return any(call.tool_name == ctx.tool_name and call.args_as_dict() != arguments for call in calls)


def _takes_deferred_calls(ctx: RunContext[Any]) -> bool:
    """Whether a deferred call has somewhere to go. If it has not, Pydantic AI ends the run with an error."""
    has_handler = any(isinstance(each, HandleDeferredToolCalls) for each in ctx.capabilities.values())
    return has_handler or DeferredToolRequests in output_members(ctx)
