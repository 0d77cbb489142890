"""bench/inspect, on a third party's kernels whose counts are known by hand."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from benchlib.cases import BENCH
from inspection import cli, compiler, gpus, limits, machine_code, random_calls

LARGE = "flawed_copy x=f32:16384x4096"
FLAWED = {name: f"{LARGE} flaw={name}" for name in limits.LIMITS}
FLAWED["blocks"] = "flawed_copy x=f32:118x4096"
FLAWED["last_wave"] = "flawed_copy x=f32:8800x4096 flaw=last_wave"
SMALL = "flawed_copy x=f32:8x4096"
FLAWED["long_warps"] = f"{SMALL} flaw=integer_pipe"
IS_EQUIPPED = all(map(shutil.which, ("cc", cli.usual_ptxrt(), *compiler.TOOLS)))


@pytest.fixture(scope="module")
def inspect(tmp_path_factory):
    if not IS_EQUIPPED:
        pytest.skip("needs cc, ptxrt, ptxas, nvlink and nvdisasm")
    folder = tmp_path_factory.mktemp("inspect")
    source, headers = BENCH / "tests/flawed_copy.c", BENCH.parent / "libcore/include"
    build = ["cc", "-shared", "-fPIC", f"-I{headers}", source, "-o", folder / "flawed_copy.so"]
    subprocess.run(build, umask=0o022, check=True)
    variables = {"PTXRT_PLUGIN_PATH": folder, "PTXRT_BENCH_DIR": folder, "PTXRT_CONFIG": os.devnull}

    def run(calls, *options):
        (folder / "calls").write_text("\ufeff# As Notepad saves it\r\n\r\n" + "\r\n".join(calls))
        command = [sys.executable, BENCH / "inspect", folder / "calls", "--blocks=3", *options]
        environment = os.environ | variables
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    return run


@pytest.fixture(scope="module")
def measure(inspect):
    def run(*calls):
        done = inspect(calls, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["calls"]

    return run


@pytest.fixture(scope="module")
def found(measure):
    return dict(zip(["sound", *FLAWED], measure(LARGE, *FLAWED.values()), strict=True))


def test_each_flaw_breaks_its_own_limit(found):
    broken = {name: set(call["broken"]) for name, call in found.items()}
    # Too few blocks also have too few loads.
    expected = {name: {name} for name in FLAWED} | {"blocks": {"blocks", "in_flight"}}
    for name in ("in_flight", "read_once"):
        expected[name].add("serial_loads")
    assert broken == expected | {"sound": set()}


def test_the_figures_are_those_worked_out_by_hand(found):
    (launch,) = found["sound"]["launches"]
    assert launch["load_batches"] == [64]
    assert launch["in_flight_bytes"] == 64 * 256 * launch["resident_blocks"]
    assert found["in_flight"]["launches"][0]["load_batches"] == [16] * 4
    assert (found["sound"]["sector_ratio"], found["sectors"]["sector_ratio"]) == (1, 2)
    assert found["bank_conflicts"]["conflicts_per_line"] == 4 * 31 / 32
    assert found["read_once"]["reads"] == {"x": 2}
    # 2048 turns of a loop for 16 elements, however far ptxas unrolls it.
    assert 128 < found["issue_slots"]["instructions_per_element"] < 128 * 1.5


def test_the_pipes_are_those_worked_out_by_hand(found, measure):
    # While the bus moves a thread's 128 bytes, all multiprocessors together get so many clocks.
    clocks = 128 / 3000e9 * 1755e6 * 132
    assert found["special_pipe"]["special_share"] == pytest.approx(16 * 16 / 16 / clocks)
    assert 1 < found["integer_pipe"]["integer_share"] / (41 * 16 / 64 / clocks) < 1.2
    assert found["sound"]["special_share"] == 0
    (slower_bus,) = measure(f"{FLAWED['special_pipe']} --target RTX5090")
    assert slower_bus["special_share"] == pytest.approx(16 / (128 / 1613e9 * 2407e6 * 170))


def test_a_small_call_is_given_in_instructions_and_trips(inspect):
    listed = inspect([SMALL], "--sass").stdout.count("PTX line")
    assert f"{SMALL}: {listed} instructions a warp, 1 trip: clear" in inspect([SMALL, LARGE]).stdout


def test_a_trigger_is_clear_after_the_last_store_or_when_asked_for(measure):
    late, asked = measure(
        f"{LARGE} flaw=late_trigger", f"{FLAWED['early_trigger']} --early-trigger"
    )
    assert late["clear"]
    assert asked["clear"]
    assert asked["launches"][0]["triggers_early"]


def test_the_instructions_around_the_wait_are_those_of_the_listing(inspect, found):
    lines = inspect([FLAWED["early_trigger"]], "--sass").stdout.splitlines()
    listed = [line for line in lines if "PTX line" in line]
    wait, load = (next(at for at, x in enumerate(listed) if n in x) for n in ("ACQBULK", "LDG"))
    assert found["early_trigger"]["launches"][0]["around_the_wait"] == [wait, load - wait - 1]
    assert found["sound"]["launches"][0]["around_the_wait"] is None


def test_a_last_wave_counts_where_few_waves_of_blocks_loop(measure, found):
    (launch,) = found["last_wave"]["launches"]
    assert launch["turns"] == 8
    places = 132 * launch["resident_blocks"]
    waves = {0.84: True, 0.86: False, 1: False, 1.84: True, 2: False, 3.1: True, 4.1: False}
    calls = [f"flawed_copy x=f32:{8 * round(w * places)}x4096 flaw=last_wave" for w in waves]
    *looping, short = measure(*calls, "flawed_copy x=f32:1100x4096")
    assert ["last_wave" in call["broken"] for call in looping] == list(waves.values())
    assert short["clear"]


@pytest.mark.parametrize(
    ("flaw", "trips", "breaks_large", "breaks_small"),
    [
        ("none", (1, 1, 0), False, False),
        ("in_flight", (4, 1, 3), True, True),
        ("after_barrier", (2, 1, 0), False, True),
        ("chase", (2, 2, 0), False, False),
        ("copy_loop", (1, 1, 0), False, False),
    ],
)
def test_trips_in_series(measure, flaw, trips, breaks_large, breaks_small):
    large, small = measure(f"{LARGE} flaw={flaw}", f"{SMALL} flaw={flaw}")
    (launch,) = large["launches"]
    assert (launch["trips"], launch["needed_trips"], launch["idle_trips"]) == trips
    assert ("serial_loads" in large["broken"]) == breaks_large
    assert list(small["broken"]) == ["serial_loads"] * breaks_small


def test_a_loop_of_copies_has_in_flight_what_it_does_not_wait_for(measure):
    calls = measure(*(f"{LARGE} flaw={f}" for f in ("copy_loop", "ragged_copy_loop", "pipeline")))
    assert [call["launches"][0]["load_batches"] for call in calls] == [[64], [68], [32]]


def test_what_is_lifted_out_of_a_loop_is_counted_once():
    def instruction(text, line, *labels):
        name = text.removeprefix("@P0 ").split()[0]
        return compiler.Instruction(text, list(labels), [name], line, compiler.NO_SCOREBOARD, 0)

    listing = [
        instruction("@P0 BRA `(.end)", 1),
        instruction("IMAD R1, R2, R3, RZ", 2),
        instruction("FADD R0, R0, R1", 3, ".loop"),
        instruction("@P0 BRA `(.loop)", 4),
        instruction("EXIT", 5, ".end"),
    ]
    profile = {n: machine_code.Line(i, 32 * i) for n, i in enumerate([1, 9, 9, 9, 1], start=1)}
    steps = machine_code.executed(compiler.Code(8, 0, 0, listing), profile)
    assert [step.issues for step in steps] == [1, 1, 9, 9, 1]


def test_fences_that_are_no_membar(measure):
    calls = measure(f"{LARGE} flaw=fence_loop", f"{LARGE} flaw=invalidation")
    assert [call["broken"]["fence"] for call in calls] == ["a loop of fences", "an L1 invalidation"]


def test_a_line_may_name_its_gpu(inspect, measure):
    calls = measure(f"{FLAWED['serial_loads']} --target t4", f"{LARGE} --target='RTX 4090'", LARGE)
    assert [(call["gpu"], call["launches"][0]["resident_blocks"]) for call in calls[:2]] == [
        ("T4", 2),  # by its 32 KB of shared memory
        ("RTX4090", 3),
    ]
    assert list(calls[0]["broken"]) == ["serial_loads"]
    assert calls[2]["gpu"] == "H100"
    assert "'V100' is not one of" in inspect([f"{LARGE} --target V100"]).stderr


def test_the_estimate_of_registers_is_set_beside_the_count(inspect, found):
    launches = [found[name]["launches"][0] for name in ("sound", "in_flight")]
    close = sum(abs(launch["registers"] - 35) <= 12 for launch in launches)
    text = inspect([LARGE, FLAWED["in_flight"]], "--verbose").stdout
    assert f"{launches[0]['registers']} registers (35 estimated)" in text
    assert f"within 12 registers in {close} of 2 launches" in text


def test_reused_counts_give_the_same_report(inspect):
    calls = [LARGE, FLAWED["sectors"], FLAWED["blocks"]]
    reports = [inspect(calls, "--json", *more).stdout for more in ([], ["--reuse"], ["--reuse"])]
    assert json.loads(reports[0]) == json.loads(reports[1]) == json.loads(reports[2])


def test_a_record_fails_only_what_is_worse(inspect, found, tmp_path):
    record, calls = tmp_path / "record", [LARGE, FLAWED["fence"]]
    assert inspect(calls, "--record", record, "--update").returncode == 0
    written = record.read_text()

    def outcome(text):
        record.write_text(text)
        done = inspect(calls, "--record", record)
        return done.returncode, done.stderr

    assert outcome(written) == (0, "")
    assert outcome(written.replace("4096 ->", "4096 -> spills"))[0] == 0
    for lost in ("fence", "register_budget", "dependent_launch"):
        status, message = outcome(written.replace(f" {lost}", ""))
        assert status == 1
        assert f"now breaks {lost}" in message
    assert "not in the record" in outcome("")[1]


def test_a_chart_has_a_line_for_each_kernel(inspect, found, tmp_path):
    pytest.importorskip("matplotlib")
    assert inspect([LARGE, FLAWED["fence"]], "--chart", tmp_path / "c.svg").returncode == 0
    assert (tmp_path / "c.svg").read_text().count("flawed_copy") == 1
    assert "does not end in" in inspect([LARGE], "--chart", tmp_path / "c.txt").stderr


def test_a_bad_call_is_named_and_stops_no_other(inspect, found):
    done = inspect(["no_such_kernel x=f32:4", f"{LARGE} flaw=bad_ptx", LARGE])
    assert done.returncode == 1
    assert f"{LARGE}: clear" in done.stdout
    assert "no_such_kernel x=f32:4: " in done.stderr
    assert "flaw=bad_ptx: " in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("case", "peer", "tool"),
    [("softmax,bf16,1046,128256", "Triton", "cc"), ("sum,f32,32,8388608", "CUB", "nvcc")],
)
def test_a_peers_known_flaw_is_found(tmp_path, case, peer, tool):
    """Triton's softmax streams a long row twice, and CUB gives each row one block."""
    pytest.importorskip("triton")
    if not IS_EQUIPPED or not shutil.which(tool):
        pytest.skip(f"needs {tool}, ptxrt, ptxas, nvlink and nvdisasm")
    command = [sys.executable, BENCH / "inspect-peers", "--only", case]
    environment = os.environ | {"PTXRT_BENCH_DIR": tmp_path}
    table = subprocess.check_output(command, env=environment, text=True)
    _, _, ours, theirs = table.splitlines()
    flaw = {"Triton": "reads x 2.0 times", "CUB": "32 blocks for 132"}[peer]
    assert f"| {peer}" in theirs
    assert flaw in theirs
    assert flaw not in ours


@pytest.mark.parametrize(
    ("threads", "registers", "shared_bytes", "blocks"),
    [(256, 32, 0, 8), (256, 33, 0, 6), (32, 16, 0, 32), (1024, 65, 0, 0), (128, 32, 113 << 10, 2)],
)
def test_occupancy(threads, registers, shared_bytes, blocks):
    assert gpus.H100.resident_blocks(threads, registers, shared_bytes) == blocks


def test_a_t4_reserves_no_shared_memory():
    assert [gpus.named("T4").resident_blocks(256, 32, size) for size in (32768, 32769)] == [2, 1]


def test_listed_calls_read_back_the_same(tmp_path):
    (tmp_path / "own").write_text("softmax 'x=my logits #2.npy'")
    command = [
        sys.executable,
        BENCH / "inspect",
        "--list",
        "--ptxrt=none",
        tmp_path / "own",
        "models",
    ]
    (tmp_path / "all").write_bytes(subprocess.check_output(command))
    expected = [["softmax", "x=my logits #2.npy"], *cli.listed_calls("models")]
    assert cli.read_calls(tmp_path / "all") == expected


def test_a_seed_repeats_its_calls():
    assert random_calls.draw(20, 1) == random_calls.draw(300, 1)[:20] != random_calls.draw(20, 2)


def serving(*words):
    if not IS_EQUIPPED:
        pytest.skip("needs ptxrt, ptxas, nvlink and nvdisasm")
    command = [sys.executable, BENCH / "serving", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0 or "targets are missed" in done.stderr, done.stderr
    return [line.strip("| ").split(" | ") for line in done.stdout.splitlines()[2:] if line]


def test_a_small_call_is_counted_beside_tritons(measure, monkeypatch, tmp_path):
    pytest.importorskip("triton")
    monkeypatch.setenv("PTXRT_BENCH_DIR", str(tmp_path))
    plain, indexed = serving("small", "--only", "^rope x=bf16:1x32x")
    (ours,) = measure(indexed[0].strip("`"))
    assert (plain[4], indexed[4]) == ("1", "2")
    assert int(indexed[5]) == ours["instructions_a_warp"]
    assert 48 < int(plain[6]) < int(indexed[6]) < 200  # 8 pairs take 32 multiplies and 16 unpacks


def test_variants_are_the_distinct_modules_of_the_calls():
    (call, count), total = serving("variants", "--only", "^sample")
    emit = [cli.usual_ptxrt(), "--device", gpus.H100.device, "emit"]
    calls = (call.strip("`").replace("1..256", str(rows)).split() for rows in (1, 16, 17, 64, 256))
    assert int(count) == int(total[1]) == len({subprocess.check_output(emit + c) for c in calls})


def test_a_kernels_dearest_variant_is_timed():
    ((name, lines, _, compiling, plain, _, _),) = serving("dearest", "--only", "^log_softmax x=f64")
    assert name == "log_softmax"
    assert int(lines) > 500
    assert min(int(compiling), int(plain)) > 0
