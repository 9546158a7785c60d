"""Renders the Helm chart: the example, and variants of it that between them reach every template branch."""

import json
from dataclasses import dataclass, field

from infra.checks.documents import INFRA, parse, read
from infra.checks.programs import attempt, helm, output

RELEASE = "order-changes"
BY_IDENTITY = {
    "queue.connectionSecret.name": "",
    "queue.workloadIdentity.endpoint": "https://shop.queue.core.windows.net/",
    "queue.workloadIdentity.clientId": "reaction-client",
    "queue.workloadIdentity.kedaClientId": "keda-client",
}
WORKERS = read("example/workers.yaml") | {
    "workers": {
        "orders": {"image": "registry.example/shop:1"},
        "billing": {
            "image": "registry.example/billing:1",
            "command": ["python", "-m", "billing"],
            "replicas": 3,
            "env": [{"name": "TZ", "value": "UTC"}],
            "serviceAccountName": "billing",
            "podAnnotations": {"dapr.io/config": "tracing"},
            "podLabels": {"team": "billing"},
        },
    }
}


@dataclass
class Release:
    """The example with other values and, if they are given, other reaction properties."""

    values: dict = field(default_factory=dict)
    properties: dict | None = None
    namespace: str = "shop"
    name: str = RELEASE

    def helm(self, *command):
        reaction = read("example/reaction.yaml")
        if self.properties is not None:
            reaction["spec"]["properties"] = self.properties
        values = {
            "reaction": json.dumps(reaction),
            "image.repository": "registry.example/drasi-workflows",
            "queue.connectionSecret.name": "drasi-queue",
            **self.values,
        }
        flags = [f"--set-json={key}={json.dumps(value)}" for key, value in values.items()]
        example = INFRA / "example" / "values.yaml"
        return attempt(helm(), *command, INFRA / "chart", "-n", self.namespace, "-f", example, *flags)

    def render(self):
        return Rendered(parse(output(self.helm("template", self.name))))


class Rendered(list):
    def all(self, kind):
        return [item for item in self if item["kind"] == kind]

    def one(self, kind, name=None):
        (found,) = [item for item in self.all(kind) if name in (None, item["metadata"]["name"])]
        return found

    @property
    def pod(self):
        return self.one("Deployment")["spec"]["template"]

    @property
    def container(self):
        (container,) = self.pod["spec"]["containers"]
        return container


VARIANTS = {
    "functions": Release(),
    "slim": Release({"host": "slim"}),
    "workers": Release(WORKERS),
    "native-with-workers": Release(WORKERS | {"host": "drasi"}, namespace="drasi-system"),
    "identity": Release(BY_IDENTITY),
    "native": Release({"host": "drasi", "owner.isolated": True}, namespace="drasi-system"),
    "shared-app-id": Release({"owner.shareAppId": True}, {"StateStoreName": "order-ledger"}),
    "cross-app": Release(
        {"stateStore.type": ""}, {"WorkflowAppId": "orders", "StateStoreName": "statestore"}
    ),
    "tuned": Release(
        {
            "scaling.keda": False,
            "image.tag": 7,
            "image.pullSecrets": [{"name": "registry"}],
            "env": [{"name": "TZ", "value": "UTC"}],
            "podLabels": {"team": "shop"},
            "podAnnotations": {"dapr.io/config": "tracing", "dapr.io/block-shutdown-duration": "28s"},
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": [{"key": "spot", "operator": "Exists"}],
            "allowIngress": [{"ports": [{"port": 9090}]}],
        }
    ),
}
