import pytest

from drasi_workflows.config.settings import DaprSettings
from drasi_workflows.dapr.sidecar import Sidecar
from drasi_workflows.dapr.state import DaprState
from drasi_workflows.errors import Unavailable
from drasi_workflows.text import Secret
from tests.support.messages import packed, row
from tests.support.stack import cli

SECRET = {"kind": "Secret", "name": "orders", "key": "store"}


def run(operator, *arguments, store):
    operator.configure(properties={"StateStoreName": SECRET})
    env = operator.stack.env | {"StateStoreName": store, "DRASI_LOG_LEVEL": "debug"}
    result = cli(*arguments, "-c", operator.config, env=env, input=packed(1, None, row(1)).decode())
    assert store not in result.stdout + result.stderr
    return result


def test_a_store_that_a_secret_names_is_used_and_never_printed(operator):
    for command in (["check"], ["check", "--json"], ["run"], ["explain", "orders", "1", "--json"]):
        assert run(operator, *command, store="statestore").returncode == 0
    operator.expect({1: [[row(1)]]})


def test_an_error_about_it_names_the_secret(operator):
    result = run(operator, "run", store="hunter2")
    assert (result.returncode, '"<secret orders/store>"' in result.stderr) == (2, True)


async def test_daprs_own_error_about_it_names_the_secret(stack):
    sidecar = Sidecar(DaprSettings.from_environment(stack.env))
    with pytest.raises(Unavailable, match="state store <secret> is not found"):
        await DaprState(sidecar, Secret("hunter2")).read(["key"])
    await sidecar.close()
