"""`check`: validates a configuration and explains it, without Dapr."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drasi_workflows.cli.common import ConfigOption, JsonOption, load_config
from drasi_workflows.text import printable

if TYPE_CHECKING:
    from drasi_workflows.config import Action, Query

_LONGEST_SENTENCE = 600


def check(
    file: Annotated[Path | None, typer.Argument(metavar="[CONFIG]")] = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Validate a configuration, and show what becomes of a row."""
    from drasi_workflows.cli.output import print_json
    from drasi_workflows.config.life import Narrator
    from drasi_workflows.config.overlaps import overlaps

    loaded = load_config(file or config)
    narrator, warnings = Narrator(loaded), list(overlaps(loaded))
    if json:
        queries = {
            id: {"keyField": query.key_fields}
            | {op: _describe(query, listed) for op, listed in query.actions.items()}
            | {"life": narrator.life_of_a_row(query)}
            for id, query in loaded.queries.items()
        }
        store = loaded.state_store and printable(loaded.state_store)
        about = {"name": loaded.name, "stateStore": store, "variables": loaded.variables}
        return print_json(about | {"queries": queries, "warnings": warnings})
    print(f"{loaded.source} is valid: the reaction {printable(loaded.name)}.")
    if loaded.variables:
        names = printable(", ".join(loaded.variables))
        print(f"These properties are no options, and only Drasi makes variables of them: {names}.")
    for query in loaded.queries.values():
        _print_life(query, narrator.life_of_a_row(query))
    for warning in warnings:
        print(f"\nWarning: {printable(warning)}")
    return None


def _print_life(query: "Query", life: dict[str, list[str]]) -> None:
    rows = f"one row for each {' and '.join(query.key_fields)}" if query.key_fields else "only one row"
    print(f"\n{printable(query.id)} has {printable(rows)}. When a row")
    for event, sentences in life.items():
        label = event if event == "returns" else f"is {event}"
        for index, sentence in enumerate(sentences):
            print(f"  {'' if index else label + ':':<12} {printable(sentence, _LONGEST_SENTENCE)}")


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
