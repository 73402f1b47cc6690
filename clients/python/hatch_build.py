"""Puts the gate into the wheel, and its Go source into the sdist."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Each file that a build on any system may need, one a line.
SOURCES = "{{$dir := .Dir}}" + "".join(
    "{{range ." + kind + '}}{{$dir}}/{{.}}{{"\\n"}}{{end}}'
    for kind in ("GoFiles", "CgoFiles", "IgnoredGoFiles", "CFiles", "HFiles", "EmbedFiles")
)


class GateHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        module = find_module(Path(self.root).resolve())
        if self.target_name == "sdist":
            listed = map(Path, go(module, "list", "-find", "-f", SOURCES, "./...").splitlines())
            files = [file for file in listed if file.is_file() and not file.name.endswith("_test.go")]
            for file in [*files, module / "go.mod", module / "go.sum", module / "LICENSE"]:
                build_data["force_include"][str(file)] = f"go/{file.relative_to(module).as_posix()}"
            return
        self._scratch = tempfile.TemporaryDirectory()
        binary = Path(self._scratch.name, "tollbar.exe" if os.name == "nt" else "tollbar")
        go(module, "build", "-trimpath", "-ldflags=-s -w", "-o", str(binary), "./cmd/tollbar")
        # As a script, the program is the `tollbar` command itself, with no interpreter to start first.
        build_data["shared_scripts"][str(binary)] = binary.name
        build_data["extra_metadata"][str(module / "LICENSE")] = "LICENSE"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + platform_tag()

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self.target_name != "sdist":
            self._scratch.cleanup()


def find_module(root: Path) -> Path:
    for folder in (root / "go", root.parent.parent):  # in an sdist; in a checkout
        if (folder / "cmd" / "tollbar").is_dir():
            return folder
    raise SystemExit("tollbar: the gate's Go source is not here. Build from a whole checkout, or from the sdist.")


def go(module: Path, *arguments: str) -> str:
    program = shutil.which("go")
    if not program:
        raise SystemExit(
            "tollbar: building this package needs Go, and there is no `go` on PATH. See https://go.dev/dl."
        )
    # The wheel's tag names this machine, so the program must be for it too.
    environment = os.environ | {"GOOS": "", "GOARCH": "", "GOWORK": "off"}
    done = subprocess.run([program, *arguments], cwd=module, env=environment, stdout=subprocess.PIPE, encoding="utf-8")
    if done.returncode != 0:
        raise SystemExit(f"tollbar: `go {arguments[0]}` failed, as it says above.")
    return done.stdout


def platform_tag() -> str:
    name = sysconfig.get_platform()
    if name.startswith("macosx"):  # Python may be universal, and run on older systems than Go does
        name = f"macosx-12.0-{os.uname().machine}"
    return name.replace("-", "_").replace(".", "_")
