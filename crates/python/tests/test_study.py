"""Running studies."""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
import survmc

STUDY: dict[str, Any] = {
    "name": "s",
    "seed": 1,
    "replications": 30,
    "design": {
        "kind": "cox",
        "baseline": {"kind": "exponential", "rate": 0.1},
        "covariates.x": "normal",
        "beta": {"x": np.float64(0.7)},
    },
    "vary": {"subjects": np.array([30, 60])},
    "methods": {"cox": {"kind": "cox"}},
}

SESSION = """
import functools, os, sys, xml.dom.minidom
import numpy as np, pandas as pd, survmc
from test_study import STUDY
{head}
TABLE, NAMES = pd.DataFrame({{"k": [2.0]}}), {{"a", "b", "c"}}
def depth(n): return 0 if n == 0 else 1 + depth(n - 1)
def scaled(by):
    def fit(data, more, less=1):
        assert xml.dom.minidom.Node
        value = by * depth(3) + SHIFT + TABLE.k[0] + sum(1 for _ in NAMES) + more - less
        return {{"parameter": "a", "estimate": np.float64(value)}}
    return fit
methods = {{"own": functools.partial(scaled(10), more=100)}}
try:
    found = survmc.run({{**STUDY, "methods": methods}}, threads=1, {options})
    print(*found.estimates.estimate.unique())
except survmc.InputError as error:
    print(error)
"""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def test_a_dict_is_a_study_that_the_command_resumes() -> None:
    found = survmc.run(STUDY, threads=1)
    command = [
        str(Path(sys.executable).with_name("survmc")),
        "run",
        "results/s/study.toml",
    ]
    again = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Computed 0 fits and reused 60" in again.stderr
    assert repr(found) in again.stdout
    for name in ("summary", "estimates", "diagnostics"):
        stored = pd.read_parquet(f"results/s/{name}.parquet")
        pd.testing.assert_frame_equal(
            getattr(found, name), stored, check_dtype=False, check_exact=True
        )

    refit = survmc.fit("x", survmc.simulate(STUDY, 2, 17))
    row = found.estimates.query("subjects == 60 and replication == 17")
    assert list(refit.estimates.estimate) == list(row.estimate)
    summary = survmc.summarise(
        found.estimates, "estimate", "truth", se="se", by="subjects"
    )
    ours, theirs = (
        list(each.query("measure == 'bias'").value) for each in (summary, found.summary)
    )
    assert len(ours) == 2 and ours == theirs


def test_a_function_of_the_script_counts_by_all_that_it_uses() -> None:
    def session(head: str, options: str = "") -> str:
        code = SESSION.format(head=head, options=options)
        variables = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
        return subprocess.check_output(
            [sys.executable, "-c", code],
            env=variables,
            stderr=subprocess.STDOUT,
            text=True,
        )

    assert "134.5" in session("SHIFT = 0.5")
    assert "Computed 0 fits" in session("UNUSED = 1\n\nSHIFT = 0.5")
    assert "--redo own" in session("SHIFT = 1.5")
    assert "135.5" in session("SHIFT = 1.5", "redo='own'")
    assert "`SHIFT` cannot be sent" in session("class Own: pass\nSHIFT = Own()")


def test_a_function_may_be_the_design() -> None:
    data = pd.DataFrame({"arm": pd.Categorical(["b", "a"], ["b", "a"]), "n": [1, 2]})
    study = {
        **STUDY,
        "design": lambda subjects: data,
        "methods": {"m": lambda data: None},
    }
    pd.testing.assert_frame_equal(survmc.simulate(study), data)


def test_an_interrupt_keeps_the_fits(capsys: pytest.CaptureFixture[str]) -> None:
    session = os.getpid()

    def slow(data: pd.DataFrame) -> dict[str, Any]:
        import signal
        import time

        with open("calls", "a") as calls:
            calls.write(".")
        if os.path.getsize("calls") == 45:
            time.sleep(1)
            os.kill(session, signal.SIGINT)
            time.sleep(600)
        time.sleep(0.02)
        return {"parameter": "a", "estimate": 1}

    study = {**STUDY, "methods": {"slow": slow}}
    with pytest.raises(KeyboardInterrupt):
        survmc.run(study, threads=1)
    assert len(survmc.run(study, threads=1).fits) == 60
    assert "and reused 0," not in capsys.readouterr().err


def count_fits(folder: str) -> int:
    return len(survmc.run(STUDY, folder, threads=1).fits)


def test_a_forked_process_runs_a_study() -> None:
    assert count_fits("parent") == 60
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_fits, ["child"]).get(120) == 60


def test_a_forked_process_simulates() -> None:
    data = survmc.simulate(STUDY)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        again = pool.apply_async(survmc.simulate, [STUDY]).get(120)
    pd.testing.assert_frame_equal(again, data)


def test_faults_are_exceptions_with_the_commands_message() -> None:
    with pytest.raises(survmc.InputError, match="the nearest is `seed`"):
        survmc.run({**STUDY, "sead": 2})
    with pytest.raises(survmc.InputError, match="--threads"):
        survmc.run(STUDY, threads=0)
    with pytest.raises(survmc.IncompleteError, match="resumes"):
        survmc.run(STUDY, replications=10**8, threads=1, max_time="100ms")


def test_a_slurm_job_starts_the_packages_command() -> None:
    command = [str(Path(sys.executable).with_name("survmc"))]
    subprocess.run([*command, "init", "model4"], check=True)
    script = subprocess.check_output(
        [*command, "submit", "model4.toml", "--shards=2", "--print"], text=True
    )
    assert "-m survmc run" in script
