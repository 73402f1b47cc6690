"""The gate's answer, and the checks that stand between its shape and permission."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tollbar import _json


@dataclass(frozen=True, kw_only=True)
class Decision:
    """The answer to one event. It is true only if the event is allowed."""

    decision: Literal["allow", "deny", "ask"]
    reason: str
    """The stage that stopped the event, such as "rule_failed", or else "ok". Later versions may add reasons."""
    message: str = ""
    """For the model."""
    evaluations: list[dict[str, Any]] = field(default_factory=list)
    """For the operator. Never show these to the model."""
    rule: str | None = None
    """The rule or limit that stopped the call, or in a dry run would have."""
    record: int | None = None
    """Its number in the ledger, if it was recorded."""
    dry_run: Literal["deny", "ask"] | None = None
    """What the answer would have been, if only a dry run let the event through."""
    approval: str | None = None
    """For an ask, the id to approve."""
    confirmable: bool = False
    """Whether the caller's own user can answer some of the ask, through `Gate.confirm`."""
    retry_after: int | None = None
    """Seconds until a limit has room."""
    detected: list[str] = field(default_factory=list)
    """The detectors that matched."""

    # Only an allowed event has one of these.
    arguments: dict[str, Any] = field(default_factory=dict)
    """What a call must run with, bound arguments included."""
    permit: str | None = field(default=None, repr=False)
    """For the tool, if the policy gives it one. Never show it to the model."""
    result: Any = None
    """What the model may see of a result."""
    text: str = ""
    """What may be passed on of a prompt or a reply."""
    tools: list[dict[str, Any]] = field(default_factory=list)
    """The definitions that the model may see."""

    _event: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def allowed(self) -> bool:
        """Whether to go on."""
        return self.decision == "allow"

    def __bool__(self) -> bool:
        return self.allowed

    def explain(self) -> str:
        """Tell the model why the event was stopped, and what it can do next."""
        if self.allowed:
            return ""
        if self.decision == "ask":
            return (
                f"Not run: a person must approve this call first. {self.message} Tell the user that request "
                f"{self.approval} is waiting. Once it is approved, repeat the call with the same arguments."
            )
        if self._event.get("type") == "result":
            return (
                f"The tool ran, so do not repeat the call, but its result is withheld ({self.reason}): {self.message}"
            )
        return f"Refused ({self.reason}): {self.message}"


class Refused(Exception):
    """The gate stopped a call or its result. The text is for the model, and `decision` has the rest."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return self.decision.explain()


_TYPES: dict[str, type] = {
    "decision": str, "reason": str, "argumentsValid": bool, "toolAllowed": bool, "record": int, "tool": str,
    "grant": list, "rule": str, "message": str, "evaluations": list, "dryRun": str, "approval": str,
    "confirmable": bool, "retryAfter": int, "arguments": dict, "permit": str, "text": str, "tools": list,
    "detected": list,
}  # fmt: skip
_ITEMS: dict[str, type] = {"grant": str, "detected": str, "evaluations": dict, "tools": dict}
_RENAMED = {"dryRun": "dry_run", "retryAfter": "retry_after"}
_ALWAYS = (
    "decision",
    "reason",
    "message",
    "evaluations",
    "rule",
    "record",
    "approval",
    "confirmable",
    "retryAfter",
    "detected",
)
_IF_ALLOWED = ("dryRun", "permit", "text", "tools")
_PAYLOAD = {"call": "arguments", "result": "result", "prompt": "text", "reply": "text", "tools": "tools"}
_ENDING = {"stdout": str, "stderr": str, "exitCode": int, "timedOut": bool, "outOfMemory": bool, "outputCut": bool}


def denial(event: Mapping[str, Any], reason: str, message: str, cause: object = None) -> Decision:
    """A deny that the client makes itself, and that therefore has no record."""
    evaluations = [] if cause is None else [{"rule": reason, "verdict": "deny", "rationale": str(cause)}]
    return Decision(decision="deny", reason=reason, message=message, evaluations=evaluations, _event=event)


def read(answer: Any, event: Mapping[str, Any]) -> Decision:
    """Raise ValueError unless the answer is valid, consistent, and to this event."""
    _check_shape(answer)
    allowed = answer["decision"] == "allow"
    if allowed != (answer["reason"] == "ok"):
        raise ValueError("its decision and its reason disagree")
    if allowed:
        _check_allow(answer, event)
    names = _ALWAYS + _IF_ALLOWED if allowed else _ALWAYS
    fields = {_RENAMED.get(name, name): answer[name] for name in names if name in answer}
    if allowed and event["type"] in ("call", "result"):
        payload = _PAYLOAD[event["type"]]
        fields[payload] = _json.restore(event[payload], answer[payload])
    if allowed and event["type"] == "run":
        fields["result"] = answer["result"]
    if "tools" in fields:
        fields["tools"] = _json.restore(None, fields["tools"])
    return Decision(
        **fields, _event={name: event[name] for name in ("type", "id", "session", "caller", "tool") if name in event}
    )


def _check_shape(answer: Any) -> None:
    if not isinstance(answer, dict) or not answer.keys() >= {"decision", "reason", "argumentsValid", "toolAllowed"}:
        raise ValueError("it is not a decision")
    for name, value in answer.items():
        has_type = name not in _TYPES or type(value) is _TYPES[name]
        if not has_type or name in _ITEMS and any(type(item) is not _ITEMS[name] for item in value):
            raise ValueError(f"its {name} has the wrong type")
    if answer["decision"] not in ("allow", "deny", "ask") or answer.get("dryRun", "deny") not in ("deny", "ask"):
        raise ValueError("its verdict is not allow, deny or ask")


def _check_allow(answer: dict[str, Any], event: Mapping[str, Any]) -> None:
    if not (answer["argumentsValid"] and answer["toolAllowed"] or "dryRun" in answer):
        raise ValueError("it allows a call that it also calls invalid or unlisted")
    if answer.get("id") != event["id"] or event["type"] in ("call", "run") and answer.get("tool") != event["tool"]:
        raise ValueError("it allows another event")
    if _PAYLOAD.get(event["type"], "decision") not in answer:
        raise ValueError("it does not say what to pass on")
    if event["type"] == "run":
        result = answer.get("result")
        if not isinstance(result, dict) or any(type(result.get(name)) is not kind for name, kind in _ENDING.items()):
            raise ValueError("it does not say how the script ended")
