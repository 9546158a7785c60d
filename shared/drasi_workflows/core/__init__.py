"""The rules, as one state machine for each query and key. Nothing here does I/O or reads a clock.

Theory of operation
-------------------

Drasi reports *changes* of rows. Queues repeat, delay and reorder them, and handlers die. Yet each row's
workflow must see each change once, and in order.

Each key has one `Record` in the state store. A handler loads it, calls `machine.decide` with its *inputs*,
stores it with compare-and-swap, and only then carries out the *effects*. A change goes this way:

    arrives -> waits in the record -> is applied -> its steps are done -> its message is acknowledged

1. **It is entered.** Its record keeps it among the `waiting`, sorted by `Position`. Once all changes of an
   event are entered, the event's sequence number goes into the query's `Frontier`, which replicas share. So a
   number that the frontier lacks is a message that no record has seen. `epochs` tells where the numbers
   began again.
2. **It becomes due.** Given its epoch, `order.classify` alone says whether a change is old, due or too early.
   It *knows* where the frontier shows that no number is missing between the record and the change. Elsewhere it
   *guesses* from chaining: a change's `before` is the row that the previous change left. If a guess proves wrong,
   or a message comes after we gave it up, that change is parked as late. The record remembers its recent changes,
   so "applied before" is never a guess.
3. **It is applied.** The record moves to its position. `holding` may keep it back for Debounce or DeleteGrace.
   Then `actions` turns it into `steps`: starts, raises, terminates.
4. **Its steps are done,** one after another, by the handler that holds the record's lease. `calls` says what a
   step needs, given its instance's status. Each result is an input: `outcomes` says what follows from it, and
   that is stored before the next call begins.
   Where other queries address the same instance, `sharing` says when a step must wait for theirs.

A message is acknowledged only when the record has nothing left to do for it. So whatever a dead handler
leaves behind, the queue brings another handler to finish it.

Operators' `commands` are inputs too. Time comes in through the `Moment`: leases and waits for missing
changes are measured by the handler that waits, on its own stopwatch, so no two machines' clocks need agree.

Read `inputs_and_effects`, `record`, `machine` and `order` first: they keep changes in order. `actions`,
`instances`, `calls`, `outcomes` and `sharing` are what a change does to workflows, and can be read apart.
"""
