"""A door is opened for a moment, and then another freezer fails twice."""

from pathlib import Path

from examples.stage import Stage, play


async def story(stage: Stage) -> None:
    async def measure(freezer: str, celsius: int) -> None:
        print(f"The {freezer} freezer reads {celsius} C.")
        await stage.rows.write(freezer, {"id": freezer, "celsius": celsius})

    await measure("shop", -8)
    await measure("shop", -19)
    for first, *later in ([-12, -9, -20], [-10, 3, -6, -18]):
        await measure("cellar", first)
        # No further reading comes: Drasi reports the row once two seconds have passed.
        episode = await stage.reaction()
        for celsius in later:
            await measure("cellar", celsius)
            await stage.reaction()
        await stage.ending(episode)


play(Path(__file__).parent, "Freezer", story)
