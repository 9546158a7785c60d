"""A real Kubernetes API server on loopback. It has no nodes or controllers: it validates and stores."""

import json
import os
import secrets
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from drasi_workflows.local import Process, free_port
from infra.checks.documents import parse
from infra.checks.programs import attempt, helm, kubernetes, output

CUSTOM_KINDS = {
    "Component": "dapr.io",
    "Resiliency": "dapr.io",
    "ScaledObject": "keda.sh",
    "TriggerAuthentication": "keda.sh",
}


@dataclass
class Cluster:
    env: dict

    def kubectl(self, *arguments, objects=None):
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        return attempt(kubernetes("kubectl"), *arguments, env=self.env, input=items)

    def create(self, objects):
        output(self.kubectl("create", "-f", "-", objects=objects))

    def dry_run(self, objects):
        flags = ["--dry-run=server", "--server-side", "--validate=strict", "--warnings-as-errors"]
        return self.kubectl("apply", *flags, "-f", "-", objects=objects)

    def get(self, *arguments):
        return json.loads(output(self.kubectl("get", *arguments, "-o", "json")))


def published_definitions():
    """Dapr's and KEDA's own CRDs by kind, from the folder that CRD_FOLDER names."""
    if not (folder := os.environ.get("CRD_FOLDER")):
        return {}
    found = {
        document["spec"]["names"]["kind"]: document
        for file in Path(folder).glob("*.yaml")
        for document in parse(file.read_text())
    }
    missing = CUSTOM_KINDS.keys() - found.keys()
    assert not missing, f"CRD_FOLDER ({folder}) has no definition of {sorted(missing)}."
    return found


def _unchecked_definition(kind, group):
    """Accepts any object of the kind, so that the rest of a release can still be installed."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
        },
    }


def _restricted_namespace(name):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def _client_env(folder, port, token):
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{folder}/apiserver.crt"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "local", "cluster": server}],
        "users": [{"name": "local", "user": {"token": token}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
        "current-context": "local",
    }
    (folder / "kubeconfig").touch(0o600)
    (folder / "kubeconfig").write_text(json.dumps(config))
    path = [str(helm().parent), str(kubernetes("kubectl").parent), os.environ["PATH"]]
    return {
        "KUBECONFIG": str(folder / "kubeconfig"),
        "KUBECACHEDIR": str(folder / "cache"),
        "PATH": os.pathsep.join(path),
    }


def _commands(folder, port, token):
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    key = folder / "accounts.key"
    key.write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    store = f"http://127.0.0.1:{free_port()}"
    yield [
        kubernetes("etcd"),
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
    ]
    yield [
        kubernetes("kube-apiserver"),
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens.csv",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        f"--service-account-issuer=https://127.0.0.1:{port}",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]


@contextmanager
def api_server(folder):
    """With the custom kinds, and the namespaces `shop` and `drasi-system` under the restricted profile."""
    port, token = free_port(), secrets.token_hex(16)
    published = published_definitions()
    cluster = Cluster(_client_env(folder, port, token))
    with ExitStack() as cleanup:
        for command in _commands(folder, port, token):
            process = Process(command, folder / f"{command[0].name}.log").start()
            cleanup.callback(process.kill)
        process.wait_until(lambda: cluster.kubectl("get", "--raw=/readyz").returncode == 0, "the API server")
        cluster.create([published.get(k) or _unchecked_definition(k, g) for k, g in CUSTOM_KINDS.items()])
        cluster.create([_restricted_namespace("shop"), _restricted_namespace("drasi-system")])
        output(cluster.kubectl("wait", "crd", "--all", "--for=condition=Established", "--timeout=60s"))
        yield cluster
