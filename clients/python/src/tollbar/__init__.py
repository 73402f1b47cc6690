"""A client for Tollbar, which decides each of an agent's tool calls. Start with `Gate`."""

from tollbar._caller import Caller, acting_as, current_permit
from tollbar._decision import Decision, Refused
from tollbar._gate import Gate
from tollbar._guard import ToolError, guard
from tollbar._transport import StartError

__all__ = ["Caller", "Decision", "Gate", "Refused", "StartError", "ToolError", "acting_as", "current_permit", "guard"]
