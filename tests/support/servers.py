"""Real Redis, PostgreSQL, MongoDB and Azurite servers on loopback, each a context manager."""

import base64
import json
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from drasi_workflows.local import Process, component, free_port, sqlite_store
from tests.support import installs

STORE_KINDS = ["sqlite", "redis", "postgresql", "postgresql-v1", "mongodb", "azure-tables"]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass
class Server:
    process: Process
    port: int


@contextmanager
def _serving(command, port, folder, ready=None, **options):
    process = Process(command, Path(folder, "server.log"), **options).start()
    try:
        process.wait_until(ready or (lambda: is_listening(port)), f"{Path(command[0]).name} to listen")
        yield Server(process, port)
    finally:
        process.stop()


@contextmanager
def redis(*, durable=False):
    """With `durable`, what was acknowledged survives kill -9."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--bind", "127.0.0.1", "--port", port, "--dir", folder, "--save", ""]
        flags += ["--appendonly", "yes", "--appendfsync", "always"] if durable else []
        with _serving([installs.redis_server(), *flags], port, folder) as server:
            yield server


@contextmanager
def postgresql():
    programs, port = installs.postgres_folder(), free_port()
    user = "nobody" if installs.IS_ROOT else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        data = f"{folder}/data"
        initdb = [programs / "initdb", "-D", data, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(initdb, check=True, capture_output=True, user=user, cwd=folder, timeout=120)
        probe = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        command = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", folder]
        with _serving(command, port, folder, lambda: not subprocess.call(probe), user=user) as server:
            yield server


@contextmanager
def mongodb():
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--bind_ip", "127.0.0.1", "--port", port, "--dbpath", folder, "--nounixsocket"]
        with _serving([installs.mongod(), *flags, "--wiredTigerCacheSizeGB", "0.25"], port, folder) as server:
            yield server


def redis_store(name, server, *, actors, **settings):
    host = f"127.0.0.1:{server.port}"
    return component(name, "state.redis", redisHost=host, actorStateStore=str(actors).lower(), **settings)


@contextmanager
def state_store(kind, name="statestore", *, actors=True):
    """A Dapr component for a fresh store of one of `STORE_KINDS`."""
    if kind == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield sqlite_store(name, Path(folder, "state.db"), actors=actors)
    elif kind == "redis":
        with redis() as server:
            yield redis_store(name, server, actors=actors)
    elif kind == "mongodb":
        with mongodb() as server:
            yield component(name, "state.mongodb", host=f"127.0.0.1:{server.port}")
    elif kind == "azure-tables":
        with _azurite("table") as (endpoint, key):
            account = {"accountName": "test", "accountKey": key, "serviceURL": endpoint}
            yield component(name, "state.azure.tablestorage", tableName="state", **account)
    else:
        version = {"postgresql": "v2", "postgresql-v1": "v1"}[kind]
        with postgresql() as server:
            address = f"host=127.0.0.1 port={server.port} user=test dbname=postgres"
            settings = {"connectionString": address, "actorStateStore": str(actors).lower()}
            yield component(name, "state.postgresql", version, **settings)


def encrypted(store, folder):
    """The components for this store with a new `primaryEncryptionKey`, which is kept in `folder`."""
    key_name = f"key{secrets.token_hex(4)}"
    file = Path(folder, f"{key_name}.json")
    file.write_text(json.dumps({key_name: secrets.token_hex(16)}))
    key = {"name": "primaryEncryptionKey", "secretKeyRef": {"name": key_name, "key": key_name}}
    spec = store["spec"] | {"metadata": [*store["spec"]["metadata"], key]}
    return [
        component(key_name, "secretstores.local.file", secretsFile=str(file)),
        store | {"spec": spec, "auth": {"secretStore": key_name}},
    ]


@contextmanager
def _azurite(service):
    """Yields the endpoint and the key of the account `test`."""
    port, key = free_port(), base64.b64encode(secrets.token_bytes(32)).decode()
    flags = ["--disableTelemetry", "--inMemoryPersistence", "--silent", "--skipApiVersionCheck"]
    command = [installs.azurite(service), f"--{service}Host", "127.0.0.1", f"--{service}Port", port, *flags]
    with (
        tempfile.TemporaryDirectory() as folder,
        _serving(command, port, folder, env={"AZURITE_ACCOUNTS": f"test:{key}"}),
    ):
        yield f"http://127.0.0.1:{port}/test", key


@contextmanager
def azurite():
    """Yields a connection string for its queues."""
    with _azurite("queue") as (endpoint, key):
        yield f"DefaultEndpointsProtocol=http;AccountName=test;AccountKey={key};QueueEndpoint={endpoint};"


def redis_command(server, *words):
    """The reply's first line. A word may be bytes."""
    encoded = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    request = b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in encoded)
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(request)
        return connection.recv(4096).decode().partition("\r\n")[0]
