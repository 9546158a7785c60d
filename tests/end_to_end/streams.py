"""A query's messages with unbroken numbers, and what its workflows must see of them."""

import json

from tests.support.messages import packed, row

# A stream counts as dense after 32 unbroken numbers. Only then is a missing number waited for.
WARM_UP_MESSAGES = 40


class Stream:
    def __init__(self, query="orders"):
        self.query = query
        self.messages = []
        self.runs = {}
        """By key, a list of rows for each of its stays in the result. `Stack.expect` takes this."""
        self._rows = {}

    def write(self, *rows):
        """One message that adds or updates these rows."""
        added = [each for each in rows if each["id"] not in self._rows]
        updated = [
            {"before": self._rows[each["id"]], "after": each} for each in rows if each["id"] in self._rows
        ]
        for each in added:
            self.runs.setdefault(each["id"], []).append([])
        for each in rows:
            self._rows[each["id"]] = each
            self.runs[each["id"]][-1].append(each)
        return self._message(addedResults=added, updatedResults=updated)

    def delete(self, key):
        return self._message(deletedResults=[self._rows.pop(key)])

    def flips(self, keys, times):
        """A message for each update, as the rows go from 0 to 1 and back in turn."""
        return [
            self.write(self._rows[key] | {"v": 1 - self._rows[key]["v"]})
            for _ in range(times)
            for key in keys
        ]

    def warm_up(self):
        """Adds of rows of their own, whose order does not matter."""
        return [self.write(row(f"warm-{index}")) for index in range(WARM_UP_MESSAGES)]

    def _message(self, **results):
        self.messages.append(packed(len(self.messages) + 1, query=self.query, **results))
        return self.messages[-1]


def save_messages(file, messages):
    file.write_bytes(b"\n".join(messages))
    return file


def save_document(file, document):
    file.write_text(json.dumps(document))
    return file
