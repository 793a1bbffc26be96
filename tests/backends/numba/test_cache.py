"""Whatever happens to the files of the kernels' cache, a kernel gives its answer."""

import errno
import importlib.util
import sys

import numba
import pytest
from numba.core.caching import CacheImpl, IndexDataCacheFile

SOURCE = """
from latentia.backends.numba.jit import kernel

@kernel
def twice(x):
    return x + x
"""
DAMAGE = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeros": lambda content: bytes(len(content)),
    "text": lambda content: b"not a pickle\n",
    "overwritten in the middle": lambda content: (
        content[: len(content) // 4] + b"\xff" * 64 + content[len(content) // 4 + 64 :]
    ),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def fresh(folder, tmp_path, monkeypatch):
    """A function that gives the kernel as a new process would see it."""
    path = tmp_path / "doubling.py"
    path.write_text(SOURCE)

    def load():
        spec = importlib.util.spec_from_file_location("doubling", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "doubling", module)
        spec.loader.exec_module(module)
        return module.twice

    return load


def answer_and_hits(twice, x=21):
    return twice(x), sum(twice.stats.cache_hits.values())


def fail_to_write(monkeypatch, method, code):
    def fail(*arguments):
        raise OSError(code, errno.errorcode[code])

    monkeypatch.setattr(IndexDataCacheFile, method, fail)


def test_a_kernel_is_compiled_once(fresh):
    assert [answer_and_hits(fresh(), x) for x in (21, 0.25, 21, 0.25)] == [
        (42, 0),
        (0.5, 0),
        (42, 1),
        (0.5, 1),
    ]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_replaced(fresh, folder, suffix, damage):
    fresh()(21)
    (path,) = folder.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [answer_and_hits(fresh()) for _ in range(2)] == [(42, 0), (42, 1)]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_file_that_cannot_be_read_or_replaced_is_passed_over(fresh, folder, suffix):
    fresh()(21)
    (path,) = folder.rglob(f"*.{suffix}")
    path.unlink()
    path.mkdir()  # Unlike a file's permissions, this stops root too.
    assert answer_and_hits(fresh()) == (42, 0)
    assert not list(folder.rglob("*.tmp.*"))


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES, errno.EROFS])
@pytest.mark.parametrize("method", ["_save_index", "_save_data"])
def test_a_failed_save_changes_no_answer(fresh, monkeypatch, method, code):
    fail_to_write(monkeypatch, method, code)
    assert [answer_and_hits(fresh()) for _ in range(2)] == [(42, 0), (42, 0)]


def test_an_index_saved_without_its_data_does_not_revive_older_code(fresh, folder, monkeypatch):
    fresh()(21)
    (index,) = folder.rglob("*.nbi")
    index.write_bytes(b"")
    fail_to_write(monkeypatch, "_save_data", errno.ENOSPC)
    fresh()(0.25)  # The index now names the integers' file for floats.
    assert answer_and_hits(fresh(), 0.25) == (0.5, 0)


def test_a_kernel_runs_with_no_folder_for_its_cache(fresh, folder, monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert answer_and_hits(fresh()) == (42, 0)
    assert not folder.exists()
