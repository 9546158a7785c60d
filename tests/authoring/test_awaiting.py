"""`async def`, generators, and calls that are not awaited."""

import asyncio
from datetime import timedelta

import pytest
from dapr.ext.workflow import TaskFailedError, WorkflowRuntime

from drasi_workflows.authoring import Channel, Machine, Rejected, Workflows, complete, rpc, state


def test_generators_and_coroutines_run_the_same_calls_side_by_side(kit):
    def old_helper(flow):
        return (yield from flow.call(kit.note, (yield from flow.var("answer").get())))

    async def new_helper(flow):
        return await flow.call(kit.note, (await flow.receive("item")).data)

    @kit.workflow
    def old(flow):
        return (yield from flow.all_of(old_helper(flow), new_helper(flow)))

    @kit.workflow
    async def new(flow):
        return await flow.all_of(old_helper(flow), new_helper(flow))

    for workflow in (old, new):
        id = kit.client.start(workflow)
        kit.client.resolve(f"{id}|answer", 1)
        kit.client.send(id, "item", 2)
        assert kit.client.result(id) == [1, 2]


async def in_a_task_group(flow):
    async with asyncio.TaskGroup():
        pass


async def under_a_timeout(flow):
    async with asyncio.timeout(1):
        pass


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (
            lambda flow: asyncio.sleep(1),
            "asyncio.sleep cannot run in workflow code, which Dapr replays. Use flow.sleep()",
        ),
        (lambda flow: asyncio.sleep(0), "Use flow.sleep()"),
        (lambda flow: asyncio.gather(flow.receive("a"), flow.receive("b")), "flow.all_of()"),
        (lambda flow: asyncio.create_task(flow.receive("a")), "Use flow.all_of()"),
        (in_a_task_group, "Use flow.all_of()"),
        (lambda flow: asyncio.wait_for(flow.receive("a"), 1), "timeout="),
        (under_a_timeout, "timeout="),
        (lambda flow: asyncio.to_thread(print), "Use flow.call()"),
        (lambda flow: asyncio.Event().wait(), "Use flow.until()"),
    ],
)
def test_asyncio_fails_with_the_name_of_the_kits_call(usual_kit, misuse, advice):
    @usual_kit.workflow
    async def borrower(flow):
        await misuse(flow)

    assert advice in usual_kit.failure(borrower)


async def helper(flow):
    await flow.sleep(timedelta(1))


async def forgets_a_receive(flow):
    flow.receive("item")


async def forgets_a_close(flow):
    while not flow.close("item"):
        await flow.receive("item")


async def forgets_a_helper(flow):
    helper(flow)


async def forgets_its_own_helper(flow):
    async def pause():
        await flow.sleep(timedelta(1))

    pause()


def forgets_a_generator(flow):
    yield from flow.receive("item")
    forgets_a_generator(flow)


async def uses_a_forgetful_helper(flow):
    await flow.all_of(forgets_a_helper(flow))


@pytest.mark.parametrize(
    ("workflow", "call"),
    [
        (forgets_a_receive, "flow.receive"),
        (forgets_a_close, "flow.close"),
        (forgets_a_helper, "helper"),
        (forgets_its_own_helper, "pause"),
        (forgets_a_generator, "forgets_a_generator"),
        (uses_a_forgetful_helper, "helper"),
    ],
)
def test_a_call_that_is_plainly_not_awaited_is_refused_before_anything_runs(workflow, call):
    with pytest.raises(TypeError, match=rf"test_awaiting.py:\d+: {call}\(\) was called but not awaited"):
        Workflows(WorkflowRuntime()).workflow(workflow)


def test_so_is_a_method_of_a_machine_and_a_helper_that_is_defined_later():
    workflows = Workflows(WorkflowRuntime(worker_ready_timeout=0))

    class Forgetful(Machine):
        async def pause(self, flow):
            await flow.sleep(timedelta(1))

        @state(start=True)
        async def begin(self, flow):
            self.pause(flow)

    with pytest.raises(TypeError, match=r"self.pause\(\) was called but not awaited"):
        workflows.machine(Forgetful)

    @workflows.workflow
    async def early(flow):
        late(flow)

    async def late(flow):
        pass

    with pytest.raises(TypeError, match=r"late\(\) was called but not awaited"):
        workflows.start()


async def keeps_a_call(flow):
    hold = flow.call("hold")  # noqa: F841


async def keeps_a_call_and_continues(flow):
    if not flow.continued:
        hold = flow.var().get()  # noqa: F841
        flow.continue_as_new()


async def awaits_twice(flow):
    pause = flow.sleep(timedelta(0))
    await pause
    await pause


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (keeps_a_call, "Write `await flow.call(...)`"),
        (keeps_a_call_and_continues, "Write `await var.get(...)`"),
        (lambda flow: bool(flow.close("item")), "Write `await flow.close(...)`"),
        (lambda flow: flow.receive("item").data, "Write `await flow.receive(...)`"),
        (lambda flow: flow.call("any")["id"], "Write `await flow.call(...)`"),
        (awaits_twice, "awaited twice"),
    ],
)
def test_any_other_call_that_is_not_awaited_fails_the_workflow(usual_kit, misuse, advice):
    assert advice in usual_kit.failure(usual_kit.workflow(lambda flow: misuse(flow)))


def test_it_fails_a_state_and_an_rpc_too(usual_kit):
    @usual_kit.machine
    class Forgetful(Machine):
        @state(start=True, wait_until=Channel("go"))
        async def begin(self, flow):
            _ = flow.receive("item")
            return complete()

        @rpc
        def poke(self, flow):
            _ = flow.call("any")

    id = usual_kit.client.start(Forgetful)
    with pytest.raises(Rejected, match="not awaited"):
        usual_kit.client.call(id, Forgetful.poke)
    usual_kit.client.send(id, "go")
    assert "Write `await flow.receive(...)`" in usual_kit.ending(id).error


def test_a_call_that_an_error_or_a_lost_race_skipped_is_not_forgotten(usual_kit):
    async def later(flow, call):
        await flow.sleep(timedelta(hours=1))
        await call

    @usual_kit.workflow
    async def careful(flow):
        first, second = flow.call("absent"), flow.call(usual_kit.note, "never")
        with pytest.raises(TaskFailedError):
            await first
            await second
        flow.post("item", "won")
        return (await flow.any_of(flow.receive("item"), later(flow, flow.call(usual_kit.note)))).data

    assert (usual_kit.run(careful), usual_kit.log) == ("won", [])
