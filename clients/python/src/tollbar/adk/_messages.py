"""Passes what the user and the model write through the gate."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from google.adk.sessions.session import Session
from google.adk.tools.tool_confirmation import ToolConfirmation
from google.genai import types

from tollbar import _decision, _json
from tollbar._caller import Caller
from tollbar._decision import Decision, Refused
from tollbar._gate import Gate
from tollbar._guard import allowed
from tollbar.adk import _confirmation

Screen = Callable[[str], Awaitable[Decision]]

WITHHELD = "[withheld by Tollbar]"

# ADK makes these calls' arguments the agent's reply, and may read them from the event and not the tool.
_ANSWERS = ("set_model_response", "finish_task")


def _notice(refused: Refused) -> types.Part:
    return types.Part(text=f"{WITHHELD} {refused}")


def stopped(session: Session) -> types.Content | None:
    """If the user's message was just replaced by a notice, return that as the answer."""
    last = session.events[-1] if session.events else None
    parts = last.content.parts if last and last.author == "user" and last.content else None
    return (
        types.Content(role="model", parts=parts[:1]) if parts and (parts[0].text or "").startswith(WITHHELD) else None
    )


async def from_user(gate: Gate, caller: Caller, session: Session, parts: list[types.Part]) -> list[types.Part]:
    """Return the parts that the session may keep."""

    async def screen(text: str) -> Decision:
        return await gate.aprompt(text, caller=caller)

    async def take(part: types.Part) -> types.Part:
        answer = part.function_response
        if answer is None:
            return part
        asked = _confirmation.question(session, answer)
        if asked is None:
            raise Refused(_decision.denial({}, "request_invalid", "A user's message cannot hold a tool's result."))
        if _confirmation.is_confirmation(asked):
            if approval := _confirmation.approval(asked):
                given = {key: value for key, value in (answer.response or {}).items() if value is not None}
                # If this does not count, the call is judged to be still waiting.
                await gate.aconfirm(approval, ToolConfirmation.from_response_dict(given).confirmed, caller=caller)
            return part
        if asked.name == "adk_request_credential":
            return part
        response = await _screen_object(answer.response or {}, screen)
        return part.model_copy(update={"function_response": answer.model_copy(update={"response": response})})

    try:
        parts = [await take(part) for part in parts]
        text = "\n".join(part.text for part in parts if part.text)
        passed = allowed(await screen(text)).text if text else text
        return parts if passed == text else _rewrite(parts, [part for part in parts if part.text], passed)
    except Refused as refused:
        return [_notice(refused)]


async def from_model(gate: Gate, caller: Caller, parts: list[types.Part]) -> list[types.Part]:
    """Return the parts that the user may see. Texts are joined, since a secret may span two parts."""

    async def screen(text: str) -> Decision:
        return await gate.areply(text, caller=caller)

    async def take(part: types.Part) -> types.Part:
        call = part.function_call
        if call is None or call.name not in _ANSWERS or not call.args:
            return part
        try:
            arguments = await _screen_object(call.args, screen)
        except Refused as refused:
            return _notice(refused)
        return part.model_copy(update={"function_call": call.model_copy(update={"args": arguments})})

    for is_thought in (True, False):
        texts = [part for part in parts if part.text and bool(part.thought) == is_thought]
        if text := "".join(part.text or "" for part in texts):
            reply = await screen(text)
            if not reply or reply.text != text:
                parts = _rewrite(parts, texts, reply.text if reply else _notice(Refused(reply)).text)
    return [await take(part) for part in await _screen_speech(parts, screen)]


async def _screen_speech(parts: list[types.Part], screen: Screen) -> list[types.Part]:
    """Screen the transcript of a reply's audio. If that changes it, the audio goes, since it says the same."""
    transcripts = [getattr(part, "audio_transcription", None) for part in parts]  # older versions have no such field
    spoken = "".join(transcript.text or "" for transcript in transcripts if transcript)
    if not spoken:
        return parts
    reply = await screen(spoken)
    if reply and reply.text == spoken:
        return parts
    text = reply.text if reply else _notice(Refused(reply)).text
    kept = [part for part in parts if not part.audio_transcription and not _is_audio(part)]
    return [*kept, types.Part(audio_transcription=types.Transcription(text=text))]


def _is_audio(part: types.Part) -> bool:
    return bool(part.inline_data and (part.inline_data.mime_type or "").startswith("audio/"))


async def _screen_object(value: dict[str, Any], screen: Screen) -> dict[str, Any]:
    """Screen a structured message as text. Raise Refused if it is denied."""
    if len(value) == 1:
        ((key, text),) = value.items()
        if isinstance(text, str) and text:
            return {key: allowed(await screen(text)).text}
    text = json.dumps(value, ensure_ascii=False, default=str)
    passed = allowed(await screen(text)).text
    try:
        return value if passed == text else dict(_json.restore(value, _json.loads(passed)))
    except ValueError:
        raise Refused(
            _decision.denial({}, "content_blocked", "It holds something that cannot be masked in place.")
        ) from None


def _rewrite(parts: list[types.Part], texts: list[types.Part], text: str | None) -> list[types.Part]:
    """Put the text in the first of `texts`, and drop the others."""
    kept = [part for part in parts if not any(part is other for other in texts[1:])]
    return [part.model_copy(update={"text": text}) if part is texts[0] else part for part in kept]
