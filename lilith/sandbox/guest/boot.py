"""Run a module of this package without importing Lilith: `python boot.py MODULE ARGUMENT...`.

The rest of Lilith is unreadable in the sandbox, so empty modules stand in for the parent packages.
"""

import importlib
import os
import sys
import types

if __name__ == "__main__":
    for name in ("lilith", "lilith.sandbox", "lilith.sandbox.guest"):
        package = sys.modules[name] = types.ModuleType(name)
    package.__path__ = [os.path.dirname(__file__)]
    importlib.import_module(f"{package.__name__}.{sys.argv[1]}").main(*sys.argv[2:])
