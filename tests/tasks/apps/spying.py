"""What a model could find if it searched all that it is handed."""

import gc
from types import FunctionType, ModuleType

import numpy as np


def everything_in(root):
    """The contents of all that can be reached from an object, with the arrays behind any views."""
    seen, waiting, found = {}, [root], []
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(item, type | ModuleType):
            continue
        seen[id(item)] = item
        if isinstance(item, np.ndarray):
            found.append((item.shape, item.tobytes()))
            waiting.append(item.base)
        elif isinstance(item, str | int | float):
            found.append(item)
        else:
            waiting += (item.__closure__ or ()) if isinstance(item, FunctionType) else gc.get_referents(item)
    return set(found)
