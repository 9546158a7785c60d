import base64
import io
import json

import pytest

from drasi_workflows.changes.formats import MAX_MESSAGE_BYTES
from drasi_workflows.transports.files import split
from tests.support.messages import document, history, row
from tests.support.planned import outcomes

ROWS = [row(1, version, note='a "} {" [, \u2028') for version in (1, 2, 3)]
BODIES = history(*ROWS)
EVENTS = [json.loads(body) for body in BODIES]
EXPECTED = [("start", ROWS[0]), ("raise", ROWS[1]), ("raise", ROWS[2])]
FILES = {
    "JSON Lines": b"\n".join(BODIES),
    "CRLF and blank lines": b"\r\n\r\n  \r\n".join([b"", *BODIES, b""]),
    "CR": b"\r".join(BODIES),
    "indented with CR": "\n".join(json.dumps(event, indent=2) for event in EVENTS)
    .replace("\n", "\r")
    .encode(),
    "wrapped base64 with CR": b"".join(map(base64.encodebytes, BODIES)).replace(b"\n", b"\r"),
    "files with a BOM, joined": b"".join(b"\xef\xbb\xbf" + body + b"\n" for body in BODIES),
    "unescaped text": "\n".join(json.dumps(event, ensure_ascii=False) for event in EVENTS).encode(),
    "indented documents": "\n".join(json.dumps(event, indent=2) for event in EVENTS).encode(),
    "an indented array": json.dumps(EVENTS, indent=0).encode(),
    "an array of lines": b"[\n" + b",\n".join(BODIES) + b"\n]\n",
    "base64 lines": b"\r\n".join(map(base64.b64encode, BODIES)),
    "wrapped base64": b"".join(map(base64.encodebytes, BODIES)),
}


def steps_of(content):
    return outcomes(document(), *split(io.BytesIO(content)))


@pytest.mark.parametrize("form", FILES)
def test_a_file_gives_the_same_steps_however_it_was_saved(form):
    assert steps_of(FILES[form]) == EXPECTED


def test_a_line_cut_short_at_any_point_costs_only_itself():
    for length in range(1, len(BODIES[0])):
        steps = steps_of(b"\n".join([BODIES[0], BODIES[0][:length], *BODIES[1:]]))
        assert steps == [("park", "not a Drasi event"), *EXPECTED], length


def test_a_line_over_the_limit_costs_only_itself():
    huge = b'{"a": "' + b"x" * 2 * MAX_MESSAGE_BYTES + b'"}'
    assert steps_of(b"\n".join([huge, *BODIES])) == [("park", "too large"), *EXPECTED]
