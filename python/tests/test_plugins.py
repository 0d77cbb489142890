"""Other people's plugins: where they are found, and the functions and ops that they get."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ptxrt

ROOT = Path(__file__).parents[2]
COPIES = """
        x = np.arange(150, dtype="f4")
        assert (ptxrt.copy(x, device="emulator") == x).all()
        print(ptxrt.explain("copy", x, device="emulator").plugin)
"""


@pytest.fixture(scope="module")
def put_plugin(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    built = tmp_path_factory.mktemp("plugin") / "built.so"
    source, include = ROOT / "tests/bad_plugins/sound.c", f"-I{ROOT}/libcore/include"
    subprocess.run(["cc", "-shared", "-fPIC", include, source, "-o", built], check=True)

    def put(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(built, path)

    return put


def test_a_new_plugin_appears(new_process, put_plugin, tmp_path):
    put_plugin(tmp_path / "a.so")
    code = """
        assert (ptxrt.kernel("a/copy")(x, device="emulator") == x).all()
        print(ptxrt.copy.__doc__)
    """
    assert "x : array of f32" in new_process(COPIES + code, PTXRT_PLUGIN_PATH=str(tmp_path))


def test_a_new_plugin_compiles(new_process, put_plugin, tmp_path):
    pytest.importorskip("torch")
    put_plugin(tmp_path / "a b.so")
    code = """
        import torch
        def twice(x):
            y = ptxrt.copy(x + 1, device="emulator")
            return ptxrt.kernel("a b/copy")(y, device="emulator")
        compiled = torch.compile(twice, fullgraph=True, dynamic=True, backend="aot_eager")
        for x in (torch.arange(5.0), torch.arange(150.0)):
            print(torch.equal(compiled(x), x + 1))
            torch._dynamo.config.error_on_recompile = True
    """
    assert new_process(code, PTXRT_PLUGIN_PATH=str(tmp_path)) == "True\nTrue\n"


@pytest.mark.parametrize("library", ["lib", "lib64"])
def test_the_prefix_of_the_command_is_searched(new_process, put_plugin, tmp_path, library):
    put_plugin(tmp_path / library / "ptxrt/1/mine.so")
    (tmp_path / library / "ptxrt/1/softmax.so").write_text("another version's, never opened")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ptxrt").touch(0o755)
    (tmp_path / "my.conf").write_text("[plugins]\nmine = required\nsoftmax = required")
    path = f"{tmp_path}/bin:{os.environ['PATH']}"
    assert new_process(COPIES, PATH=path, PTXRT_CONFIG="my.conf") == "mine\n"


def test_a_debian_package_is_found(new_process, put_plugin, tmp_path):
    put_plugin(tmp_path / f"usr/lib/{os.uname().machine}-linux-gnu/ptxrt/1/mine.so")
    code = """
        assert "/usr" in ptxrt._plugins.SYSTEM_PREFIXES
        ptxrt._plugins.SYSTEM_PREFIXES = ["usr"]
    """
    assert new_process("\n        import ptxrt._plugins" + code + COPIES) == "mine\n"


def offer(site, **entries):
    (site / "offer").mkdir(exist_ok=True)
    (site / "offer/__init__.py").write_text(
        "import pathlib\n"
        "FOLDER = pathlib.Path(__file__).parent\n"
        "FILE, EMPTY, NUMBER = str(FOLDER / 'mine.so'), FOLDER / 'nothing', 7\n"
        "def folder(): return FOLDER\n"
    )
    (record := site / "offer-1.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: offer\nVersion: 1\n")
    lines = ["[ptxrt.plugins]", *(f"{name} = {value}" for name, value in entries.items())]
    (record / "entry_points.txt").write_text("\n".join(lines))


@pytest.mark.parametrize("value", ["offer", "offer:FOLDER", "offer:FILE", "offer:folder"])
def test_a_pip_package_offers_a_plugin(new_process, put_plugin, tmp_path, value):
    put_plugin(tmp_path / "offer/mine.so")
    offer(tmp_path, mine=value)
    if value == "offer":
        (tmp_path / "offer/_speedups.abi3.so").write_text("a module of Python's")
    assert new_process(COPIES, PYTHONWARNINGS="error") == "mine\n"


def test_the_packages_command_has_its_plugins(put_plugin, tmp_path):
    put_plugin(tmp_path / "offer/mine.so")
    (tmp_path / "offer/_speedups.abi3.so").write_text("a module of Python's")
    offer(tmp_path, mine="offer")

    def explain(kernel):
        command = [
            sys.executable,
            "-m",
            "ptxrt",
            "--device",
            "emulator",
            "explain",
            kernel,
            "x=f32:9",
        ]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert "/mine.so" in (done := explain("copy")).stdout and not done.stderr
    own = Path(ptxrt.__file__).parent / "lib/ptxrt/1/softmax.so"
    assert str(own.resolve()) in explain("softmax").stdout
    assert (done := explain("absent")).returncode and "absent" in done.stderr


def test_a_broken_offer_is_a_warning(new_process, put_plugin, tmp_path):
    put_plugin(tmp_path / "offer/mine.so")
    offer(tmp_path, a="absent", b="offer:EMPTY", c="offer:NUMBER", d="offer")
    code = """
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            ptxrt.kernels()
        print(*(str(warning.message).split("'")[1] for warning in caught), sep=", ")
    """
    assert new_process(code + COPIES) == "a = absent, b = offer:EMPTY, c = offer:NUMBER\nmine\n"
