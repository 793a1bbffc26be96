"""Imports in a thread that outlives the main one, or in an `atexit` function."""

import threading
from importlib import import_module
from types import ModuleType

_POOLS = ("concurrent.futures.thread", "concurrent.futures.process")
_lock = threading.Lock()


def import_at_any_time(name: str) -> ModuleType:
    """Import a module that needs Python's pools, as scikit-learn does.

    Their modules register a hook that closes them when the main thread ends, and after that they refuse
    to load. Loading them with the package would make `latentia --help` half as slow again.
    """
    try:
        _import_pools()
    except RuntimeError:
        with _lock:
            register = vars(threading)["_register_atexit"]
            vars(threading)["_register_atexit"] = lambda hook: hook()  # Its time has come already.
            try:
                _import_pools()
            finally:
                vars(threading)["_register_atexit"] = register
    return import_module(name)


def _import_pools() -> None:
    for name in _POOLS:
        import_module(name)
