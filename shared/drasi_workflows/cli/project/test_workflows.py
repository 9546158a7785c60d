"""Rows go through reaction.yaml to the workflow, with no Dapr and on a virtual clock. Run `pytest`."""

from pathlib import Path

from workflows import Order, announce, workflows

from drasi_workflows.testing import Sandbox

REACTION = Path(__file__).with_name("reaction.yaml")
NEW = {"orderId": 1, "status": "new"}
SHIPPED = {"orderId": 1, "status": "shipped"}


def test_an_order_is_followed_until_it_is_shipped() -> None:
    announced: list[Order] = []
    with Sandbox(workflows, activities={announce: announced.append}, reaction=REACTION) as box:
        box.change("open-orders", after=NEW)
        box.change("open-orders", before=NEW, after=SHIPPED)
        assert announced == [NEW, SHIPPED]
        assert box.client.describe("order-1").outcome == "completed"


def test_the_workflow_ends_when_its_order_leaves_the_result() -> None:
    with Sandbox(workflows, reaction=REACTION) as box:
        box.change("open-orders", after=NEW)
        box.change("open-orders", before=NEW)
        assert box.client.describe("order-1").outcome == "terminated"
