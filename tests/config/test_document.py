import json

from drasi_workflows.config import load_text
from tests.config.test_errors import error_of
from tests.support.messages import document


def test_of_several_mistakes_the_first_in_the_file_is_told():
    assert "orders.Inbox: this must be true or false" in error_of(document(Inbox=5, Settle=5))
    assert "orders.Settle: this must be a duration" in error_of(document(Settle=5, Inbox=5))


def test_waits_that_the_user_did_not_set_are_left_open():
    query = load_text(json.dumps(document(Settle=""))).queries["orders"]
    assert (query.settle_ms, query.reorder_window_ms) == (None, None)


def test_a_whole_number_may_be_saved_with_a_point():
    assert load_text(json.dumps(document(LedgerGeneration=2.0))).queries["orders"].generation == 2
