"""Stands in for the cluster: runs what the chart renders as processes on loopback."""

import copy
import json
import re
import urllib.error
import urllib.request

from drasi_workflows.local import component

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(port, path, body=None, token=""):
    """The status and text of the answer. The status is 0 while nothing listens."""
    data = None if body is None else json.dumps(body).encode()
    headers = {"content-type": "application/json", "dapr-api-token": token}
    try:
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, headers)
        with _DIRECT.open(request, timeout=15) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def workflow(sidecar, instance):
    return json.loads(
        call(sidecar.http_port, f"/v1.0/workflows/dapr/{instance}", token=sidecar.token or "")[1]
    )


def components(objects, secrets, owner_port, folder):
    """The release's components. A file stands in for Kubernetes Secrets, and a port for the Service."""
    file = folder / "secrets.json"
    file.write_text(json.dumps(secrets))
    found = [component("secrets", "secretstores.local.file", secretsFile=str(file), multiValued="true")]
    for item in copy.deepcopy(objects.all("Component")):
        for entry in item["spec"]["metadata"]:
            if entry["name"] == "url":
                entry["value"] = re.sub(r"//[^/]+", f"//127.0.0.1:{owner_port}", entry["value"], count=1)
        del item["metadata"]["namespace"]
        found.append(item | {"auth": {"secretStore": "secrets"}})
    return found


def container_env(objects, secrets, folder):
    """The container's variables, with its ConfigMap mounted at `folder`."""
    (volume,) = [volume for volume in objects.pod["spec"]["volumes"] if "configMap" in volume]
    (mount,) = [mount for mount in objects.container["volumeMounts"] if mount["name"] == volume["name"]]
    for name, text in objects.one("ConfigMap", volume["configMap"]["name"])["data"].items():
        (folder / name).write_text(text)

    def value(entry):
        if "value" in entry:
            return entry["value"].replace(mount["mountPath"], str(folder))
        reference = entry["valueFrom"]["secretKeyRef"]
        return secrets[reference["name"]][reference["key"]]

    return {entry["name"]: value(entry) for entry in objects.container["env"]}
