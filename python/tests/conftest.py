import importlib
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

# The runtime reads these once, when it opens.
HOME = tempfile.TemporaryDirectory(prefix="ptxrt-tests-")
Path(HOME.name, "empty.conf").touch()
os.environ["PTXRT_CONFIG"] = f"{HOME.name}/empty.conf"
os.environ["PTXRT_CACHE_DIR"] = f"{HOME.name}/cache"
os.environ.pop("PTXRT_PLUGIN_PATH", None)


def pytest_unconfigure():
    HOME.cleanup()


@pytest.fixture
def new_process(tmp_path):
    """Runs code in a process with a runtime of its own, and gives what it printed."""

    def run(code, **variables):
        done = subprocess.run(
            [sys.executable, "-c", "import numpy as np, ptxrt\n" + textwrap.dedent(code)],
            env=os.environ | {"PYTHONPATH": module_path()} | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(params=["cpu", "cuda"])
def on(request):
    if request.param == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no GPU")
    return importlib.import_module("torch_places").Place(request.param)


def module_path():
    return os.pathsep.join([str(Path(__file__).parent), *map(os.path.abspath, sys.path)])
