import io
import json
from dataclasses import asdict, dataclass
from datetime import date

import fastavro
import pytest

from drasi_workflows.authoring import (
    GLOBAL,
    LOCAL,
    Action,
    Channel,
    InvalidValue,
    Machine,
    Rejected,
    Topic,
    Transaction,
    complete,
    goto,
    state,
)
from tests.authoring.harness import App, SandboxApp, pubsub, raising
from tests.support import servers

FIELDS = [{"name": "transaction_id", "type": "string"}, {"name": "payload", "type": "long"}]
SCHEMA = fastavro.parse_schema({"type": "record", "name": "Reading", "fields": FIELDS})


def to_avro(action):
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, SCHEMA, asdict(action))
    return buffer.getvalue()


def from_avro(data):
    return Action(**fastavro.schemaless_reader(io.BytesIO(data), SCHEMA))


EVENTS = Topic("pubsub", "events")
SCARCE = Topic("pubsub", "scarce", max_listeners=1)
DEAD = Topic("pubsub", "events-dead-letter", deserializer=lambda data: Action("dead", data.decode()))
AVRO = [
    Topic("pubsub", f"avro-{raw}", deserializer=from_avro, serializer=to_avro, raw=raw)
    for raw in (False, True)
]


def from_text(data):
    transaction_id, word = data.decode().split(" says ")
    return Action(transaction_id, word)


def from_text_loudly(data):
    return Action(from_text(data).transaction_id, from_text(data).payload.upper())


MIXED = Topic("pubsub", "mixed", channel_deserializers=[from_text, from_text_loudly], dead_letter=DEAD.name)
THREADS = Topic("pubsub", "threads", dead_letter=DEAD.name)


@dataclass
class Quote:
    until: date


async def thread(flow, greeting):
    main = flow.var("main", type=date)
    day = await main.get()
    with raising(Rejected) as rejected:
        await main.get()
    return [greeting, day.year, str(rejected.value)]


def subscribed(app):
    for topic in (EVENTS, SCARCE, DEAD, MIXED, *AVRO):
        app.workflows.subscribe(topic)
    app.workflows.subscribe(
        THREADS,
        start=app.workflows.workflow(thread),
        instance_id=lambda action: action.transaction_id,
        var_id=lambda action: action.headers.get("var"),
    )
    return app


@pytest.fixture(scope="module")
def topics_app(dapr, redis):
    store = servers.redis_store("statestore", redis, actors=True)
    with subscribed(App(dapr.sidecar("kit-topics", [store, pubsub(redis)]))).running() as app:
        yield app


@pytest.fixture(params=["sandbox", "dapr"])
def app(request):
    if request.param == "dapr":
        yield request.getfixturevalue("topics_app")
    else:
        with subscribed(SandboxApp()).running() as sandboxed:
            yield sandboxed


def listen(kit, topic, count, **options):
    """Once told to go, it returns `count` payloads and how many were dropped."""

    @kit.workflow
    async def listener(flow, got):
        channel = await flow.channel(topic, **options)
        flow.status = "listening"
        while got is None or len(got) < count:
            if flow.history_is_long:
                flow.continue_as_new(got)
            if got is None:
                got = (await flow.receive("go")).data
            else:
                got.append((await channel.take()).payload)
        return [got, channel.dropped]

    id = kit.client.start(listener)
    kit.await_status(id, "listening")
    return id


def put(kit, topic, *actions):
    @kit.workflow
    async def producer(flow):
        for transaction_id, payload in actions:
            await flow.put(topic, payload, transaction_id=transaction_id)

    kit.run(producer)


def heard(kit, id):
    kit.client.send(id, "go", [])
    return kit.client.result(id)


def test_each_visibility_sees_its_own_actions_and_a_predicate_picks_among_them(kit):
    local = listen(kit, EVENTS, 1, visibility=LOCAL)
    given = listen(kit, EVENTS, 2, visibility=Transaction("t"), where=lambda action: action.payload % 2)
    everything = listen(kit, EVENTS, 6, visibility=GLOBAL, limit=10)
    put(kit, EVENTS, ("other", 0), ("t", 1), ("t", 2), ("t", "no number"), (local, 2**53 + 1), ("t", 5))
    expected = [[2**53 + 1], [1, 5], [0, 1, 2, "no number", 2**53 + 1, 5]]
    assert [heard(kit, id)[0] for id in (local, given, everything)] == expected
    assert kit.app.workflows._services.listeners.read(EVENTS.address(None)) == {}


def test_a_full_buffer_drops_and_counts_the_oldest(kit):
    bounded, witness = (
        listen(kit, EVENTS, 2, visibility=GLOBAL, limit=2),
        listen(kit, DEAD, 1, visibility=Transaction("dead")),
    )
    put(kit, EVENTS, *(("t", n) for n in range(5)))
    kit.app.dapr.publish_event("pubsub", "events", b"unreadable", data_content_type="text/plain")
    assert heard(kit, witness)[0] == ["unreadable"]
    assert heard(kit, bounded) == [[3, 4], 3]


@pytest.mark.parametrize("topic", AVRO, ids=["cloudevent", "raw"])
def test_avro_goes_through_a_custom_deserializer(kit, topic):
    id = listen(kit, topic, 2)
    put(kit, topic, (id, -70_000), (id, 255))
    assert heard(kit, id)[0] == [-70_000, 255]


def test_an_action_delivered_again_is_seen_once(kit):
    id = listen(kit, EVENTS, 2)
    for event in ("first", "first", "second"):
        body = json.dumps({"transaction_id": id, "payload": event})
        kit.app.dapr.publish_event(
            "pubsub", "events", body, {"cloudevent.id": event}, data_content_type="application/json"
        )
    assert heard(kit, id)[0] == ["first", "second"]


def test_a_distributed_compensation_is_published_in_the_sagas_transaction(kit):
    @kit.workflow
    async def saga(flow):
        if not flow.continued:
            flow.add_compensation(EVENTS, {"campaign": await flow.call(kit.note, 7)})
        if flow.history_is_long:
            flow.continue_as_new()
        raise ValueError

    id = listen(kit, EVENTS, 1)
    kit.client.start(saga, transaction_id=id)
    assert heard(kit, id)[0] == [{"campaign": 7}]


def test_listeners_are_capped_and_a_terminated_one_gives_up_its_place(kit):
    first = listen(kit, SCARCE, 1, visibility=GLOBAL, limit=1)
    assert "max_listeners" in kit.failure(
        kit.workflow(lambda flow: flow.channel(SCARCE, visibility=GLOBAL, limit=1))
    )
    assert "must have one" in kit.failure(kit.workflow(lambda flow: flow.channel(SCARCE, visibility=GLOBAL)))
    kit.client.terminate(first)
    kit.client.terminate(listen(kit, SCARCE, 1, visibility=GLOBAL, limit=1))
    put(kit, SCARCE, ("t", 1))
    kit.wait_until(
        lambda: not kit.app.workflows._services.listeners.read(SCARCE.address(None)), "the pruning"
    )


def test_a_machine_waits_on_a_topics_channel_by_its_name(kit):
    @kit.machine
    class Listener(Machine):
        @state(start=True)
        async def begin(self, flow):
            await flow.channel(EVENTS)
            await flow.put(EVENTS, "ping", headers={"from": "begin"})
            return goto(self.hear)

        @state(wait_until=Channel("events"))
        def hear(self, flow, _, results):
            action = results.messages[0].data
            return complete([action["payload"], action["headers"]])

    assert kit.run(Listener) == ["ping", {"from": "begin"}]


def test_two_channels_on_one_topic_each_get_an_action_and_close_separately(kit):
    @kit.workflow
    async def both(flow):
        first, second = await flow.all_of(flow.channel(EVENTS), flow.channel(EVENTS, name="second"))
        await flow.put(EVENTS, 1)
        await flow.until(lambda: len(first) == len(second) == 1)
        await first.close()
        await flow.put(EVENTS, 2)
        return [(await second.take()).payload, (await second.take()).payload, len(first)]

    assert kit.run(both) == [1, 2, 0]


def test_a_typed_channel_converts_for_its_predicate_and_its_taker_and_reports_a_misfit(usual_kit):
    @usual_kit.workflow
    async def buyer(flow):
        quotes = await flow.channel(EVENTS, lambda action: action.payload.until.day > 1, type=Quote)
        for payload in (Quote(date(2027, 1, 1)), {"until": "soon"}, Quote(date(2027, 1, 2))):
            await flow.put(EVENTS, payload)
        with raising(InvalidValue, match=r"channel 'events' does not fit .* until: "):
            await quotes.take()
        return (await quotes.take()).payload.until.day

    assert usual_kit.run(buyer) == 2


def test_each_channel_reads_a_topic_with_its_own_deserializer(kit):
    quiet, loud, usual = (
        listen(kit, MIXED, 1, visibility=Transaction("ann"), deserializer=each)
        for each in (from_text, from_text_loudly, None)
    )
    witness = listen(kit, DEAD, 1, visibility=Transaction("dead"))
    for data in ("ann says hello", "noise"):
        kit.app.dapr.publish_event("pubsub", "mixed", data, data_content_type="text/plain")
    put(kit, MIXED, ("ann", "json"))
    assert [heard(kit, id)[0] for id in (quiet, loud, usual, witness)] == [
        ["hello"],
        ["HELLO"],
        ["json"],
        ["noise"],
    ]
    unlisted = kit.workflow(lambda flow: flow.channel(MIXED, deserializer=from_avro))
    assert "channel_deserializers" in kit.failure(unlisted)


def test_a_topic_starts_a_workflow_under_a_chosen_id_and_answers_its_variable(usual_kit):
    kit = usual_kit
    witness = listen(kit, DEAD, 2, visibility=Transaction("dead"))

    def publish(event, transaction_id, payload=None, **headers):
        body = json.dumps({"transaction_id": transaction_id, "payload": payload, "headers": headers})
        kit.app.dapr.publish_event(
            "pubsub", "threads", body, {"cloudevent.id": event}, data_content_type="application/json"
        )

    publish("1", "thread-1", "hello")
    publish("2", "thread-1", "a second start")
    publish("3", "thread-2", var="thread-2|main")
    publish("4", "bad/id")
    publish("5", "thread-3", var="no bar")
    for _ in range(2):
        publish("6", "thread-1", "2027-01-04", var="thread-1|main")
    publish("7", "thread-1", var="thread-1|main", error="sold out")
    assert [json.loads(each)["transaction_id"] for each in heard(kit, witness)[0]] == ["bad/id", "thread-3"]
    assert kit.client.result("thread-1") == ["hello", 2027, "sold out"]
    assert kit.client.describe("thread-2").outcome == "missing"


def test_options_that_cannot_work_are_refused_where_they_are_written():
    subscribe = SandboxApp().workflows.subscribe
    with pytest.raises(TypeError, match="instance_id names what start= starts"):
        subscribe(EVENTS, instance_id=lambda action: action.id)
    with pytest.raises(TypeError, match="var_id must be a function"):
        subscribe(EVENTS, var_id="reply_to")
    for deserializers in ([lambda data: Action("t")], [from_text, from_text]):
        with pytest.raises(ValueError, match="different names"):
            Topic("pubsub", "events", channel_deserializers=deserializers)
