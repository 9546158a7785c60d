import json

import pytest
from dapr.ext.workflow import WorkflowRuntime
from dapr.ext.workflow._durabletask.internal.protos import HistoryEvent
from google.protobuf.json_format import ParseDict

from drasi_workflows.authoring import Workflows, sdk, snapshot
from drasi_workflows.authoring.hosting.holding import HoldingTurn
from drasi_workflows.errors import DrasiWorkflowsError
from tests.authoring import recorded

MENDED = recorded.HISTORIES / "0.2.0-mended-since.jsonl"


@pytest.fixture(scope="module")
def answer_to():
    runtime = WorkflowRuntime()
    recorded.register(Workflows(runtime))

    def answer_to(instance, old, new, turn=HoldingTurn):
        old, new = ([ParseDict(event, HistoryEvent()) for event in events] for events in (old, new))
        return recorded.answer(turn.of(runtime).execute(instance, old, new))

    return answer_to


def turns(file):
    text = file.read_text()
    assert snapshot.MARK in text
    return map(json.loads, text.splitlines())


@pytest.mark.parametrize(
    "file", sorted({*recorded.HISTORIES.iterdir()} - {MENDED}), ids=lambda path: path.stem
)
def test_every_recorded_turn_gets_the_same_answer_today(file, answer_to):
    for turn in turns(file):
        assert answer_to(turn["instance"], turn["old"], turn["new"]) == turn["answer"]


def test_a_run_that_began_before_a_fault_was_mended_replays_as_it_happened(answer_to):
    for turn in turns(MENDED):
        past = turn["old"] + turn["new"]
        assert answer_to(turn["instance"], past, [{"workflowStarted": {}}], sdk.Turn) == turn["answer"]


def test_a_snapshot_of_a_later_format_is_refused_with_advice():
    with pytest.raises(DrasiWorkflowsError, match="Upgrade drasi-workflows"):
        snapshot.unpack({snapshot.MARK: snapshot.VERSION + 1})
