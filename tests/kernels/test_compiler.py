import os
import shutil
import subprocess
import sys

import numba
import pytest

import stream_mc.kernels.compiler
from stream_mc.kernels.compiler import inlined

CALLEE = "from toy.compiler import inlined\n@inlined\ndef answer():\n    return {}\n"
CALLER = """
from toy.callee import answer
from toy.compiler import kernel
@kernel
def ask():
    return answer()
"""
RUN = "from toy.caller import ask; print(ask(), sum(ask.stats.cache_hits.values()))"


@pytest.fixture
def toy(tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    shutil.copy(stream_mc.kernels.compiler.__file__, package)
    (package / "callee.py").write_text(CALLEE.format(1))
    (package / "caller.py").write_text(CALLER)
    return package


def answer_and_cache_hits(package, user_cache):
    env = os.environ | {"XDG_CACHE_HOME": str(user_cache), "HOME": str(user_cache)}
    env.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-B", "-c", RUN]
    return subprocess.check_output(command, cwd=package.parent, env=env, text=True).split()


def test_editing_a_callee_refreshes_its_caller(toy, tmp_path):
    assert answer_and_cache_hits(toy, tmp_path) == ["1", "0"]
    assert answer_and_cache_hits(toy, tmp_path) == ["1", "1"]
    (toy / "callee.py").write_text(CALLEE.format(2))
    assert answer_and_cache_hits(toy, tmp_path) == ["2", "0"]


def test_a_read_only_install_caches_elsewhere_or_not_at_all(toy, tmp_path):
    blocked = toy / "__pycache__"
    blocked.touch()  # unlike permissions, a file in the folder's place stops root too
    assert answer_and_cache_hits(toy, blocked) == ["1", "0"]
    assert answer_and_cache_hits(toy, tmp_path) == ["1", "0"]
    assert answer_and_cache_hits(toy, tmp_path) == ["1", "1"]


def test_a_cache_that_a_power_cut_damaged_is_compiled_again(toy, tmp_path):
    answer_and_cache_hits(toy, tmp_path)
    (file,) = toy.rglob("*.nbc")
    whole = file.read_bytes()
    for damaged in (b"", whole[:900] + bytes(512) + whole[1412:]):
        file.write_bytes(damaged)
        assert answer_and_cache_hits(toy, tmp_path) == ["1", "0"]
    assert answer_and_cache_hits(toy, tmp_path) == ["1", "1"]


def test_the_helper_fills_a_cache_that_awaits_it(tmp_path):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    ask = "from stream_mc.stream.warm_up import *; exit(awaits_caching(weighing.fit_weights))"
    runs = [["-c", ask], ["-m", "stream_mc.stream.warm_up", "ensemble"], ["-c", ask]]
    codes = [
        subprocess.run([sys.executable, *own], env=env, check=False).returncode for own in runs
    ]
    assert codes == [1, 0, 0]


def test_numba_still_lets_a_part_go_without_machine_code():
    """`_PartCompiler` relies on private names. If numba renames one, compiling gets slower."""
    part = inlined(lambda x: x + 1)
    assert numba.njit(lambda x: part(x))(1) == 2
    (compiled,) = part.overloads.values()
    assert compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name) == 0
