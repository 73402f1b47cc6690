"""Guards a Google ADK app. It needs the extra `adk`."""

try:
    from tollbar.adk._executor import SandboxExecutor
    from tollbar.adk._plugin import TollbarPlugin
except ImportError as error:
    raise ImportError(f"tollbar.adk needs a version of google-adk that the extra `adk` allows: {error}") from error

__all__ = ["SandboxExecutor", "TollbarPlugin"]
