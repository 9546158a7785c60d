"""One order ships, and one is cancelled."""

from pathlib import Path

from examples.stage import Stage, play


async def story(stage: Stage) -> None:
    for id, item, statuses in [(1, "lamp", ["new", "paid", "shipped"]), (2, "desk", ["new", "cancelled"])]:
        for status in statuses:
            print(f"Order {id}, a {item}, is {status}.")
            await stage.rows.write(str(id), {"id": id, "item": item, "status": status})
            await stage.reaction()
        await stage.ending(f"order-{id}")


play(Path(__file__).parent, "Order", story)
