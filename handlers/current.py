"""The process's one reaction."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from drasi_workflows.config import load_file, settings
from drasi_workflows.runtime.reaction import Reaction

_APP_FOLDER = Path(__file__).parents[1]


@cache
def current_reaction() -> Reaction:
    return Reaction(
        load_file(_APP_FOLDER / (os.environ.get(settings.REACTION_CONFIG) or settings.DEFAULT_CONFIG_FILE))
    )


def check_at_start_up() -> None:
    """Raises ConfigError for a bad file, or for one that the sidecar, if it is up already, cannot serve."""

    async def check() -> None:
        async with Reaction(current_reaction().config):
            pass

    # The worker imports the app inside its running loop and has no start-up hook, so this takes a loop of its own.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, check()).result()
