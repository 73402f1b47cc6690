"""Keeps each test away from the developer's state, keys and accounts."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from kit import OUTER_ENVIRONMENT, ROOT, SOURCE, missing

PRIVATE = (
    "TOLLBAR_", "XDG_", "GOOGLE_", "GCLOUD_", "GCP_", "GCE_", "CLOUDSDK_", "GEMINI_", "VERTEX", "AWS_", "AZURE_",
    "OPENAI_", "ANTHROPIC_", "LANGCHAIN_", "LANGSMITH_", "OTEL_",
)  # fmt: skip


@pytest.fixture(scope="session")
def binary(tmp_path_factory: pytest.TempPathFactory) -> Path:
    if given := OUTER_ENVIRONMENT.get("TOLLBAR_BINARY"):
        return Path(shutil.which(given) or given).resolve()
    if not shutil.which("go"):
        missing("Go, or a built gate in TOLLBAR_BINARY")
    path = tmp_path_factory.mktemp("bin") / "tollbar"
    subprocess.run(["go", "build", "-o", path, "./cmd/tollbar"], cwd=ROOT, env=OUTER_ENVIRONMENT, check=True)
    return path


@pytest.fixture(autouse=True)
def isolated(
    binary: Path, tmp_path: Path, tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> None:
    """Start in an empty folder with an empty home. The only TOLLBAR_ variable names the program under test."""
    for name in list(os.environ):
        if name.startswith(PRIVATE) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("TOLLBAR_BINARY", str(binary))
    monkeypatch.setenv("PYTHONPATH", str(SOURCE))
    monkeypatch.chdir(tmp_path)
