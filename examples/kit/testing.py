import sys
from pathlib import Path

from dapr.ext.workflow import DaprWorkflowClient

from drasi_workflows.authoring import Client
from drasi_workflows.local import LocalDapr

# Serves the workflows of inbox.py, which is in this folder.
APP = f"import runpy; runpy.run_path({str(Path(__file__).with_name('inbox.py'))!r})['workflows'].serve()"


def test_a_shipped_order_closes():
    with LocalDapr() as dapr:
        sidecar = dapr.sidecar("orders")
        dapr.workflow_app(sidecar, [sys.executable, "-c", APP])
        with Client(DaprWorkflowClient("127.0.0.1", str(sidecar.grpc_port))) as client:
            id = client.start("follow_order", {"status": "new"})
            client.send(id, "OrderChanged", {"status": "shipped"})
            assert client.result(id) == "closed"


if __name__ == "__main__":
    test_a_shipped_order_closes()
    print("passed")
