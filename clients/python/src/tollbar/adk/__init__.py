"""Guards a Google ADK app. It needs the extra `adk`."""

from tollbar.adk._plugin import TollbarPlugin

__all__ = ["TollbarPlugin"]
