"""The forms in which the Drasi RFC for this reaction writes its configuration."""

import pytest

from tests.support.messages import document, packed
from tests.support.planned import outcomes, planned

RFC_STYLE = r"""
kind: Reaction
apiVersion: v1
name: shop
spec:
  kind: DaprWorkflows
  properties:
    StateStoreName: "store" # a comment
  queries:
    orders: |
      {
        "KeyField": "orderId", // People paste the comments too.
        "WorkflowName": "Order",
        "AddedAction": {
          "Action": "StartWorkflow", "InstanceIdStrategy": "ResultKey",
          "InputTransform": {
            "TransformType": "JMESPath",
            "Expression": "{ \"order_details\": \"data\", \"customer_id\": \"data.customer.id\" }"
          }
        },
        "UpdatedAction": {
          "Action": "RaiseEvent", "EventName": "Changed",
          "InputTransform": {"TransformType": "JMESPath", "Expression": "{ \"updated_fields\": \"data.changes\" }"}
        },
        "DeletedAction": {
          "Action": "TerminateWorkflow",
          "InputTransform": {"Expression": "{ \"termination_reason\": \"Order removed from system\" }"}
        }
      }
    stock: |
      {"KeyField": "sku", "WorkflowName": "Stock", "UpdatedAction": {"Action": "None"},
       "AddedAction": {"Action": "StartWorkflow", "InstanceIdStrategy": "Random",
                       "InputTransform": {"TransformType": "None"}}}
"""
OLD = {"orderId": 7, "qty": 1, "customer": {"id": 9}}
NEW = OLD | {"qty": 2}


@pytest.mark.parametrize(
    "text",
    [RFC_STYLE, RFC_STYLE.replace("\n", "\r\n"), "\ufeff" + RFC_STYLE, RFC_STYLE.replace("Action", "ACTION")],
)
def test_its_quoted_expressions_give_what_their_author_meant(text):
    steps = planned(text, packed(1, None, OLD), packed(2, OLD, NEW), packed(3, NEW, None))
    assert [(step["outcome"], step["instanceId"], step["payload"]) for step in steps] == [
        ("start", "7", {"order_details": OLD, "customer_id": 9}),
        ("raise", "7", {"updated_fields": {"qty": 2}}),
        ("terminate", "7", {"termination_reason": "Order removed from system"}),
    ]


def test_with_no_transform_the_payload_is_the_row():
    assert outcomes(RFC_STYLE, packed(1, None, {"sku": "a"}, query="stock")) == [("start", {"sku": "a"})]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (
            "{order_details: @, customer_id: customer.id}",
            {"order_details": {"id": 1, "op": "mine", "a b": 2, "items": [{}]}, "customer_id": None},
        ),
        ("{update_payload: changes}", {"update_payload": {"a b": 2}}),
        ("{reason: 'Item removed from source'}", {"reason": "Item removed from source"}),
        ("[op, change().op, key, sequence, queryId]", ["mine", "updated", "1", 2, "orders"]),
        ('[before."a b", after."a b", data.id, @.before]', [1, 2, 1, None]),
        ('[length(addedResults), updatedResults[0].before."a b"]', [0, 1]),
        (
            '{column: "a b", nested: {text: "no such column"}}',
            {"column": 2, "nested": {"text": "no such column"}},
        ),
        ('{missing: "nothing", path: "data.nothing.here"}', {"missing": None, "path": None}),
        ('items[].{standard: "unit price", also: changes}', [{"standard": None, "also": None}]),
        ('"just a name"', None),
    ],
)
def test_the_transform_context(expression, expected):
    before = {"id": 1, "op": "mine", "a b": 1, "items": [{}]}
    action = {"Action": "RaiseEvent", "EventName": "E", "InputTransform": expression}
    steps = planned(
        document(UpdatedAction=action), packed(1, None, before), packed(2, before, before | {"a b": 2})
    )
    assert steps[1]["payload"] == expected
