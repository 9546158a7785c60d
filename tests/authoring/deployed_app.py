"""A workflow app in several releases. RELEASE picks one, and each activity is noted in RECORDING."""

import json
import os
import time
from datetime import timedelta
from pathlib import Path

from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Workflows

RELEASE = os.environ.get("RELEASE", "first")
runtime = WorkflowRuntime()
workflows = Workflows(runtime)


def noted(context, what, value):
    with open(os.environ["RECORDING"], "a") as recording:
        print(json.dumps([context.workflow_id, what, value, 0]), file=recording)
    return value


@workflows.activity
def hold_stock(context, item):
    return noted(context, "hold", item)


@workflows.activity
def free_stock(context, item):
    return noted(context, "free", item)


@workflows.activity
def check_fraud(context, item):
    return noted(context, "check", item)


@workflows.activity
def update(context, change):
    return noted(context, "update", change)


@workflows.activity
def pack(context, gate):
    noted(context, "pack", None)
    while not Path(gate).exists():
        time.sleep(0.02)
    noted(context, "packed", None)


@workflows.workflow(name="Order")
async def order(flow, item):
    if RELEASE == "step added" or (RELEASE == "patched" and flow.is_patched("fraud")):
        await flow.call(check_fraud, item)
    stock = await flow.call(hold_stock, item)
    flow.add_compensation(free_stock, stock)
    while True:
        flow.status = stock
        stock = await flow.call(update, (await flow.receive("Changed")).data)


@workflows.workflow(name="Busy")
async def busy(flow, gate):
    await flow.call(check_fraud if RELEASE == "step added" else hold_stock, "box")
    await flow.receive("Go")
    approved = flow.child(approval, instance_id=f"{flow.instance_id}-approval")
    await flow.all_of(flow.call(pack, gate), flow.sleep(timedelta(seconds=3)), approved)
    return "packed"


@workflows.workflow(name="Approval")
async def approval(flow):
    await flow.receive("Approved")


@runtime.workflow(name="Plain")
def plain(context, item):
    yield context.call_activity("check_fraud" if RELEASE == "step added" else "hold_stock", input=item)
    while True:
        yield context.call_activity("update", input=(yield context.wait_for_external_event("Changed")))


# With no guard, so that importing this file would start a worker.
workflows.serve()
