import json
import logging

import pytest
from dapr.ext.workflow import WorkflowRuntime
from dapr.ext.workflow._durabletask.internal.protos import HistoryEvent
from dapr.ext.workflow._durabletask.worker import _OrchestrationExecutor
from google.protobuf.json_format import ParseDict

from drasi_workflows.authoring import Workflows, snapshot
from drasi_workflows.errors import DrasiWorkflowsError
from tests.authoring import recorded


@pytest.mark.parametrize("file", sorted(recorded.HISTORIES.iterdir()), ids=lambda path: path.stem)
def test_every_recorded_turn_gets_the_same_answer_today(file):
    runtime = WorkflowRuntime()
    recorded.register(Workflows(runtime))
    registry = runtime._WorkflowRuntime__worker._registry
    text = file.read_text()
    assert snapshot.MARK in text
    for turn in map(json.loads, text.splitlines()):
        old, new = ([ParseDict(event, HistoryEvent()) for event in turn[part]] for part in ("old", "new"))
        results = _OrchestrationExecutor(registry, logging.getLogger()).execute(turn["instance"], old, new)
        assert recorded.answer(results) == turn["answer"]


def test_a_snapshot_of_a_later_format_is_refused_with_advice():
    with pytest.raises(DrasiWorkflowsError, match="Upgrade drasi-workflows"):
        snapshot.unpack({snapshot.MARK: snapshot.VERSION + 1})
