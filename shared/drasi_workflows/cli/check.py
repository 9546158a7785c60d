"""`check`: validates a configuration, without Dapr."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drasi_workflows.cli.common import ConfigOption, JsonOption, load_config
from drasi_workflows.text import printable

if TYPE_CHECKING:
    from drasi_workflows.config import Action, Query


def check(
    file: Annotated[Path | None, typer.Argument(metavar="[CONFIG]")] = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Validate a configuration and show what it does."""
    from drasi_workflows.cli.output import Table, print_json

    loaded = load_config(file or config)
    described = {
        id: {"keyField": query.key_fields}
        | {op: _describe(query, listed) for op, listed in query.actions.items()}
        for id, query in loaded.queries.items()
    }
    if json:
        return print_json(
            {
                "name": loaded.name,
                "stateStore": loaded.state_store and printable(loaded.state_store),
                "queries": described,
            }
        )
    print(f"{loaded.source} is valid: the reaction {printable(loaded.name)}.")
    return Table(("QUERY", "KEY", "WHEN A ROW IS", "DO")).print(
        (id, ", ".join(query["keyField"]), op, "; ".join(query[op]) or "nothing")
        for id, query in described.items()
        for op in ("added", "updated", "deleted")
    )


def _describe(query: "Query", actions: "tuple[Action, ...]") -> tuple[str, ...]:
    return tuple(_sentence(query, action) for action in actions if action.kind != "None")


def _sentence(query: "Query", action: "Action") -> str:
    words = [action.kind, action.event or action.workflow or ""]
    if action.by_key:
        words.append(f"(id {action.id_prefix}<key>)")
    elif not query.starts and not any(each.can_start for each in query.all_actions):
        words.append(
            "(but nothing here starts an instance: set InstanceIdStrategy to ResultKey to reach another's)"
        )
    return " ".join(filter(None, [*words, "if its When holds" if action.when else ""]))
