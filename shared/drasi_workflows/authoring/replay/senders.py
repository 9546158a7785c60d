"""The latest ids of each sender that names itself, which other senders' messages do not push out.

Such a sender raises in order, and begins a raise with a new id only when it is sure of all its earlier ones.
So only its ids since then are in doubt, and may come again after any delay. Its older ids come again only if
a raise that it gave up on lands late, and they are the first to go when room is short.

Ids and senders are kept as digests, so that their length does not decide how many fit.
"""

from collections.abc import Iterator

from drasi_workflows.envelope import DIGEST_LENGTH, digest

IDS_PER_SENDER = 256
# Every turn and every status read carries the snapshot, and it counts towards the size at which Dapr stalls.
MAX_BYTES = 256 * 1024
_MAX_BYTES_WITH_OLDER_IDS = 64 * 1024
_ID_BYTES = DIGEST_LENGTH + len(" ")
_SENDER_BYTES = DIGEST_LENGTH + len('"": ["", ], ')

# By sender, the longest silent first: its ids, each followed by a space, and how many of the last are in doubt.
Saved = dict[str, tuple[str, int]]


class Senders:
    def __init__(self, saved: Saved) -> None:
        self._senders = saved
        self._in_this_raise: set[str] = set()

    def begin_raise(self) -> None:
        self._in_this_raise.clear()

    def is_new(self, sender: str, id: str) -> bool:
        """True only the first time that it is asked about an id of that sender."""
        sender, id = digest(sender), digest(id)
        ids, in_doubt = self._senders.pop(sender, ("", 0))
        is_new = id not in ids
        if is_new:
            ids = _last(IDS_PER_SENDER, f"{ids}{id} ")
            in_doubt = min(in_doubt + 1, IDS_PER_SENDER) if sender in self._in_this_raise else 1
        self._senders[sender] = ids, in_doubt
        self._in_this_raise.add(sender)
        return is_new

    def save(self) -> Saved:
        """At most `MAX_BYTES` as JSON. Within a run, the size of the history is the bound."""
        kept = dict(self._senders)
        size = sum(map(_size, kept.values()))
        for sender, (ids, in_doubt) in self._senders.items():
            if size > _MAX_BYTES_WITH_OLDER_IDS:
                kept[sender] = _last(in_doubt, ids), in_doubt
                size -= len(ids) - len(kept[sender][0])
        for sender in self._senders:
            if size > MAX_BYTES:
                size -= _size(kept.pop(sender))
        return kept

    def digests(self) -> Iterator[str]:
        """Of the ids that `save` would keep."""
        for ids, _ in self.save().values():
            yield from ids.split()


def _last(count: int, ids: str) -> str:
    return ids[-count * _ID_BYTES :]


def _size(entry: tuple[str, int]) -> int:
    ids, in_doubt = entry
    return _SENDER_BYTES + len(ids) + len(str(in_doubt))
