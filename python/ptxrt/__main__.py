"""`python -m ptxrt` is the ptxrt command, on the very library and plugins that Python calls.

A tuned choice serves one build of a plugin, so a system's own command cannot tune for this package.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from ._plugins import more_plugin_files

_COMMAND = Path(__file__).parent / "bin/ptxrt"


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="ptxrt-plugins-") as links:
        # The command searches whole folders, and those of these files hold others too.
        for file in map(os.fsdecode, more_plugin_files()):
            Path(links, Path(file).name).symlink_to(file)
        os.environ["PTXRT_PLUGIN_PATH"] = f"{os.getenv('PTXRT_PLUGIN_PATH', '')}:{links}"
        child = subprocess.Popen([_COMMAND, *sys.argv[1:]], close_fds=False)  # for a shell's <(...)
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda caught, _: child.send_signal(caught))
        status = child.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
