from tests.support.messages import history, packed, row

V = [row(1, version) for version in range(4)]
BROKEN = {"InputTransform": "abs(@)"}
RAISE = {"Action": "RaiseEvent", "EventName": "Changed"}


def results(operator, *arguments, **options):
    return [entry["result"] for entry in operator.json("parked", *arguments, **options)]


def test_a_message_is_kept_as_it_came_until_it_is_dropped(operator):
    operator.send(b"no event \x1b", b"no event \x1b", packed(1, None, V[0], query="other"), code=1)
    first, second = sorted(operator.json("parked", "list"), key=lambda entry: entry["reason"])
    assert operator.json("parked", "show", first["id"])[0]["content"] == "no event \x1b"
    assert r"content: no event \x1b" in operator("parked", "show", first["id"]).stdout
    assert results(operator, "retry", "--all", code=1) == ["parked again"] * 2
    assert results(operator, "drop", first["id"]) == ["dropped"]
    assert [entry["id"] for entry in operator.json("parked", "list")] == [second["id"]]
    assert "Nothing is parked as" in operator("parked", "drop", first["id"], code=2).stderr
    operator("parked", "drop", "--all")
    assert operator("parked", "list").stdout == "Nothing is parked.\n"
    operator.send(b"no event \x1b", code=1)
    assert [entry["id"] for entry in operator.json("parked", "list")] == [first["id"]]


def test_rows_parked_under_a_misspelt_key_field_are_applied_in_order_after_the_fix(operator):
    operator.configure(KeyField="ID")
    operator.send(*reversed(history(*V)), code=1)
    operator.configure()
    assert results(operator, "retry", "--all") == ["retried"] * 4
    assert results(operator, "retry", "--all") == []
    operator.expect({1: [V]})


def test_raises_parked_by_a_transform_are_applied_once_and_in_order_after_the_fix(operator):
    operator.configure(UpdatedAction=RAISE | BROKEN)
    operator.send(*history(*V), code=1)
    ids = [entry["id"] for entry in operator.json("parked", "list")]
    assert results(operator, "retry", "--all", code=1) == ["parked again"] * 3
    assert [entry["id"] for entry in operator.json("parked", "list")] == ids
    operator.configure()
    assert results(operator, "retry", *reversed(ids)) == ["retried"] * 3
    operator.expect({1: [V]})


def test_a_retry_never_puts_an_older_row_over_a_newer_one(operator):
    add, parked, newer = history(*V[:3])
    operator.configure(UpdatedAction=RAISE | BROKEN)
    operator.send(add, parked, code=1)
    operator.configure()
    operator.send(newer)
    (result,) = operator.json("parked", "retry", "--all", code=1)
    assert result["result"] == "kept" and result["reason"].startswith("overtaken")
    assert len(operator.json("parked", "list")) == 1
    operator.expect({1: [[V[0], V[2]]]})


def test_a_start_under_a_misspelt_name_is_retried_with_the_row_as_it_is_now(operator):
    operator.configure(WorkflowName="Folow", IfFinished="Skip")
    operator.send(*history(*V[:2]), *history(row(2), None, first=3), code=1)
    (explained,) = operator.json("explain", "orders", "1")
    assert (
        'none named "Folow"' in explained["summary"]
        and "NotRegistered" in explained["instances"][0]["failure"]
    )
    operator.configure(IfFinished="Skip")
    assert sorted(results(operator, "retry", "--all", code=1)) == ["kept", "retried"]
    operator.send(packed(5, V[1], V[2]))
    operator.expect({1: [V[1:3]]})


def test_explain_says_why_an_order_got_no_workflow(operator):
    operator.configure(AddedAction={"Action": "StartWorkflow", "When": "v > `0`"})
    operator.send(*history(*(row(1, v) for v in range(30))), packed(31, None, row(2, 1)))
    shown = operator("explain", "orders", "1").stdout
    assert "Dapr has no workflow for it: When is false: AddedAction" in shown and "no instance" in shown
    operator.stack.wait_for_status(f"{operator.name}-2", "RUNNING")
    (explained,) = operator.json("explain", "orders", "2")
    assert (explained["row"], explained["instances"][0]["status"]) == (row(2, 1), "RUNNING")
    assert "No change of this row has reached the ledger" in operator("explain", "orders", "3").stdout
    assert 'Did you mean "orders"?' in operator("explain", "order", "3", code=2).stderr


def test_forget_erases_the_values_while_a_replay_starts_nothing_and_the_row_goes_on(operator):
    rows = [row(1, "private 1"), row(1, "private 2"), row(1, "new")]
    add, parked, later = history(*rows)
    operator.configure(UpdatedAction=RAISE | BROKEN)
    operator.send(add, parked, code=1)
    assert operator.json("forget", "orders", "1")[0]["parkedErased"] == 1
    assert (
        "private"
        not in operator("explain", "orders", "1", "--json").stdout
        + operator("parked", "show", "--all").stdout
    )
    operator.configure()
    operator.send(add, parked, later)
    operator.expect({1: [[rows[0], rows[2]]]})
