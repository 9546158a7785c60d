"""`explain`: why a row has the workflow that it has, or none."""

from drasi_workflows.cli.common import (
    ConfigOption,
    JsonOption,
    KeyArgument,
    QueryArgument,
    find_query,
    load_config,
    with_ledger,
)
from drasi_workflows.text import printable

_TABLES = {
    "instances": ("instanceId", "workflow", "status", "failure"),
    "waiting": ("since", "sequence", "op", "change"),
    "steps": ("outcome", "instanceId", "change"),
    "decisions": ("at", "sequence", "op", "outcome", "instanceId", "reason"),
    "gaps": ("after", "before"),
    "parked": ("id", "reason"),
}


def explain(
    query: QueryArgument, key: KeyArgument, config: ConfigOption = None, json: JsonOption = False
) -> None:
    """Show a row's workflow, its live status, and the recent decisions with their reasons."""
    from drasi_workflows.cli.output import Table, as_json, print_json
    from drasi_workflows.operations import explain as operation

    loaded = load_config(config)
    chosen = find_query(loaded, query)
    found = with_ledger(loaded, lambda reaction: operation.explain(reaction, chosen, key))
    if json:
        return print_json(found)
    print(printable(found["summary"]))
    if found["row"] is not None:
        print(f"Row: {printable(as_json(found['row']), 500)}")
    for instance in found["instances"]:
        if (output := as_json(instance["terminateOutput"])) != "null":
            print(f"Terminated with: {printable(output, 500)}")
    for title, columns in _TABLES.items():
        if found[title]:
            print(f"\n{title.capitalize()}:")
            headings = [column.removesuffix("Id").upper() for column in columns]
            Table(headings).print([entry[column] for column in columns] for entry in found[title])
    return None
