"""The package as users get it: outside the checkout, read-only, and on another CPU."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.service.running import Service

ROOT = Path(__file__).parents[1]

FINGERPRINT = """
import hashlib, io
import numpy as np
from stream_mc import *
from stream_mc import storage

y = example_ecg()[:20_000]
y[5000:5100] = np.nan
models = [
    (MarkovForecaster(period=300, max_size=1), y, {"u": np.roll(y, -1)}),
    (BinnedMarkovForecaster(-2, 2, 100, 3, forgetting=0.01, max_size=0.25), y),
]
for model, *data in models:
    model.replay(*data)
    storage.write(model.snapshot(), file := io.BytesIO())
    print(hashlib.sha256(file.getvalue()).hexdigest())
"""


def run(*command, cwd, **variables):
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=env, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's package as a git repository, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(
        ROOT / "stream_mc", folder / "stream_mc", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *arguments, cwd=folder)
    return folder


def pip(*arguments, cwd):
    run(sys.executable, "-m", "pip", *arguments, "--no-deps", "--no-build-isolation", cwd=cwd)


def stream_mc(site, home, *arguments):
    return run(
        site / "bin" / "stream-mc", *arguments, cwd=home, PYTHONPATH=site, XDG_CACHE_HOME=home
    )


def lend_kernels(site):
    """Copy the checkout's compiled kernels but the chain's, which spares a minute of compiling."""
    for path in (ROOT / "stream_mc").rglob("*.nbc"):
        if not path.name.startswith("chain."):
            copy = site / path.relative_to(ROOT)
            copy.parent.mkdir(exist_ok=True)
            shutil.copy(path, copy)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_the_demo_a_forecast_and_the_service(repository, tmp_path, way):
    site, source = tmp_path / "site", f"git+{repository.as_uri()}"
    if way == "wheel":
        pip("wheel", repository, cwd=tmp_path)
        (source,) = tmp_path.glob("*.whl")
    pip("install", "--no-compile", "--target", site, source, cwd=tmp_path)
    lend_kernels(site)

    first = stream_mc(site, tmp_path, "demo")
    assert "MarkovForecaster" in first.stdout
    assert "Compiling" in first.stderr
    assert list((site / "stream_mc" / "kernels").rglob("chain.*.nbc"))
    assert "Compiling" not in stream_mc(site, tmp_path, "demo").stderr

    (tmp_path / "level.csv").write_text("level\n" + "7\n" * 50)
    stream_mc(site, tmp_path, "forecast", "level.csv", "--horizon", "3", "--output", "next.csv")
    assert pd.read_csv(tmp_path / "next.csv")["forecast"].tolist() == [7, 7, 7]

    service = Service("--state", tmp_path / "state", env={"PYTHONPATH": site}, folder=site / "bin")
    try:
        assert service.send("pump", {"value": 1}).json()["samples_seen"] == 1
        assert service.get("/").status == 200
    finally:
        service.end()


def test_a_read_only_git_install_caches_its_kernels_in_the_home_folder(repository, tmp_path):
    site = tmp_path / "site"
    pip("install", "--no-compile", "--target", site, f"git+{repository.as_uri()}", cwd=tmp_path)
    # A file in the place of each cache folder stops even root from writing there.
    for package in list(site.rglob("__init__.py")):
        package.with_name("__pycache__").touch()

    ecg = site / "stream_mc" / "data" / "ecg208.hea"
    done = stream_mc(site, tmp_path, "replay", ecg, "--config", ROOT / "configs" / "paper.toml")
    assert "108,000" in done.stdout
    assert list((tmp_path / "numba").rglob("chain.*.nbc"))


def test_forecasters_learn_the_same_bits_on_a_generic_cpu():
    here = run(sys.executable, "-c", FINGERPRINT, cwd=ROOT).stdout
    generic = run(sys.executable, "-c", FINGERPRINT, cwd=ROOT, NUMBA_CPU_NAME="generic").stdout
    assert len(set(here.split())) == 2
    assert generic == here


def test_nothing_inside_imports_the_root():
    """Its names are for users, and would hide a module's place in the layers."""
    package = Path(__file__).parents[1] / "stream_mc"
    root = re.compile(r"^\s*(import stream_mc$|from stream_mc import)", re.MULTILINE)
    assert [path for path in package.rglob("*.py") if root.search(path.read_text("utf-8"))] == []


def test_the_estimators_load_nothing_that_only_a_command_needs():
    code = """
import sys
from stream_mc import MarkovAnomalyDetector, MarkovClassifier, MarkovForecaster, MarkovRegressor
print(*sys.modules)
"""
    loaded = set(run(sys.executable, "-c", code, cwd=ROOT).stdout.split())
    heavy = "click fastapi fastavro kafka matplotlib paho pandas plotly pyarrow rich wfdb"
    assert loaded.intersection(heavy.split()) == set()
