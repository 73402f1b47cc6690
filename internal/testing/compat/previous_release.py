"""Reads the manual of the previous release from Git's history."""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

RELEASE = "cf95433"
CHECKOUT = Path(__file__).resolve().parents[3]

if sys.platform != "linux":
    pytest.skip("the commands run under bubblewrap, which needs Linux", allow_module_level=True)
if subprocess.run(["git", "-C", CHECKOUT, "cat-file", "-e", RELEASE]).returncode != 0:
    pytest.exit(f"this clone lacks the commit {RELEASE}; run `git fetch --unshallow`", returncode=1)


def git(*arguments: str) -> bytes:
    return subprocess.check_output(["git", "-C", CHECKOUT, *arguments])


class Block(NamedTuple):
    language: str
    text: str


def read_blocks() -> dict[str, Block]:
    """Return the fenced blocks of the release's manual in order, by page and line, as in "ledger.md:6"."""
    blocks = {}
    for path in git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs", "clients").decode().split():
        if path.endswith(".md"):
            page = git("show", f"{RELEASE}:{path}").decode()
            for found in re.finditer(r"^```(\w+)\n(.*?)^```", page, re.S | re.M):
                line = page.count("\n", 0, found.start()) + 1
                blocks[f"{path.removeprefix('docs/')}:{line}"] = Block(found[1], found[2])
    return blocks


BLOCKS = read_blocks()


def blocks_of(page: str, language: str) -> list[str]:
    """Return the texts of a page's blocks in one language."""
    return [block.text for name, block in BLOCKS.items() if name.startswith(page + ":") and block.language == language]
