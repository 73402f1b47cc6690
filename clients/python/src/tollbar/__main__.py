"""`python -m tollbar` is the `tollbar` command, for an environment that is not on PATH."""

import os
import subprocess
import sys

from tollbar._child import find_binary
from tollbar._transport import StartError


def _main() -> int:
    try:
        command = [find_binary(), *sys.argv[1:]]
        if sys.platform == "win32":  # its exec does not wait
            return subprocess.call(command)
        os.execvp(command[0], command)
    except (StartError, OSError) as error:
        print(f"tollbar: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(_main())
