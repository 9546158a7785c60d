"""Why a change is not acted on, where its place in the stream is the cause."""

DUPLICATE = "duplicate"
REPLAYED = "replayed: it is older than all the changes that its row's record remembers"
RECONCILED = "reconciled: the result set that was reconciled already held this change"
UNCHANGED = "unchanged: the row is as it was"
OTHER_HALF = "returned: the same event added the row again"
GONE_ALREADY = "gone already: the row had left before its add arrived"

LATE = "late: a newer change of this row was applied before this one arrived"
DOUBT = "doubt: it is a duplicate, or the row made the same change twice in one millisecond. A sequence would tell."
OVERTAKEN = "overtaken: the row has moved on since this change, so the entry is kept"
