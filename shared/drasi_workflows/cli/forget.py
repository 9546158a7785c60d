"""`forget`: erases a row's stored values."""

from drasi_workflows.cli.common import (
    ConfigOption,
    JsonOption,
    KeyArgument,
    QueryArgument,
    find_query,
    load_config,
    with_ledger,
)


def forget(
    query: QueryArgument, key: KeyArgument, config: ConfigOption = None, json: JsonOption = False
) -> None:
    """Erase a row's values from the ledger and the parked list. A replay still starts nothing."""
    from drasi_workflows.cli.output import print_json
    from drasi_workflows.operations import forget as operation

    loaded = load_config(config)
    chosen = find_query(loaded, query)
    known, parked = with_ledger(loaded, lambda reaction: operation.forget(reaction, chosen, key))
    if json:
        print_json({"query": chosen.id, "key": key, "known": known, "parkedErased": parked})
    elif known or parked:
        print(
            f"Erased its values and {parked} parked entries. Its workflow's history is Dapr's: purge it there."
        )
    else:
        print("The ledger holds nothing of that row.")
