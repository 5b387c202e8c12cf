"""On SIGUSR1, a process with this folder on its PYTHONPATH writes what it holds to $SOAK_CENSUS/PID.

Python imports it at start, so it reaches the door's workers too, and the door needs no hook.
"""

import asyncio
import gc
import json
import os
import signal
import sys
from collections import Counter
from pathlib import Path


def _count():
    gc.collect()
    sys._clear_type_cache()  # it keeps thousands of attribute names alive
    census = {
        "blocks": sys.getallocatedblocks(),
        "tasks": Counter(task.get_coro().__qualname__ for task in asyncio.all_tasks()),
        "objects": Counter(type(each).__qualname__ for each in gc.get_objects()),
    }
    draft = Path(os.environ["SOAK_CENSUS"], f"{os.getpid()}.draft")
    draft.write_text(json.dumps(census))
    draft.rename(draft.with_suffix(""))


signal.signal(signal.SIGUSR1, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(_count))
