"""The manual's examples run, and it names all that the product has."""

import re
import subprocess
import sys
import tomllib
from typing import get_args

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from drasi_workflows.changes.formats.server import TEMPLATE
from drasi_workflows.config import resolved, settings
from drasi_workflows.config.document import ActionSection, Properties, QuerySection
from drasi_workflows.config.expressions import CONTEXT_NAMES
from tests.support.installs import ROOT
from tests.support.messages import document, history, packed, row
from tests.support.planned import outcomes
from tests.support.stack import cli

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")]
STARTER = ROOT / "shared/drasi_workflows/cli/starter"


def page(name):
    return (ROOT / name).read_text()


def block(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def test_the_readme_the_starter_and_the_function_app_have_one_ten_line_configuration():
    assert block("README.md", "yaml") == page("reaction.yaml") == (STARTER / "reaction.yaml").read_text()
    assert len(page("reaction.yaml").splitlines()) == 10


def test_the_reference_example_does_what_it_says():
    order = {"orderId": 1, "customer": {"id": 9}, "total": 1, "address": "a"}
    rows = [order, order | {"total": 2}, order | {"total": 2, "address": "b"}]
    steps = outcomes(block("docs/configuration.md", "yaml"), *history(*rows, query="open-orders"))
    assert [step for step in steps if step[0] != "skip"] == [
        ("start", {"order": order, "customer": 9}),
        ("raise", 2),
        ("terminate", None),
        ("start", rows[2]),
    ]


def test_the_reference_names_every_option_value_and_setting():
    names = {*Properties.names(), *QuerySection.names(), *ActionSection.names(), *CONTEXT_NAMES}
    for choices in (
        resolved.ActionKind,
        resolved.IdStrategy,
        resolved.IfRunning,
        resolved.IfFinished,
        resolved.IfMissing,
    ):
        names |= set(get_args(choices))
    names |= {value for name, value in vars(settings).items() if name.isupper()}
    text = page("docs/configuration.md") + page("docs/inputs.md")
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_function_app_on_the_deployment_page_is_the_one_that_init_writes():
    assert (
        (STARTER.parent / "project/function_app.py").read_text().endswith(block("docs/deploy.md", "python"))
    )


@pytest.mark.parametrize(
    ("name", "fact"),
    [
        ("inputs", "--app-port 3001"),
        ("inputs", "--dapr-sidecar-version"),
        ("inputs", "Azure deletes a message after 7 days"),
        ("guarantees", "On Dapr 1.17 and 1.18, a start that races"),
        ("operations", "http://default-view-svc.drasi-system/"),
    ],
)
def test_the_manual_says_what_other_services_demand(name, fact):
    assert fact in " ".join(page(f"docs/{name}.md").split())


def test_the_line_of_json_is_what_plan_prints():
    printed = cli("plan", STARTER / "reaction.yaml", STARTER / "changes.jsonl", "--json").stdout
    assert printed.startswith(block("docs/cli.md", "json"))


def test_the_template_is_the_one_that_errors_give_and_what_it_renders_is_understood():
    assert block("docs/inputs.md", "handlebars").strip() == TEMPLATE
    rendered = '{"operation":"%s","queryId":"orders","%s":{"id":1},"timestamp":"2027-01-02T12:00:00Z"}'
    bodies = [(rendered % names).encode() for names in (("DELETE", "before"), ("ADD", "after"))]
    assert outcomes(document(), *bodies) == [("start", {"id": 1}), ("terminate", {"id": 1})]


def test_the_messages_written_by_hand_start_a_workflow_and_signal_it():
    bodies = block("docs/inputs.md", "jsonl").encode().splitlines()
    assert outcomes(document(), *bodies) == [("start", row(1, 0)), ("raise", row(1, 1))]


def test_the_library_example_starts_a_workflow(stack, name, tmp_path):
    (tmp_path / "reaction.yaml").write_text(str(document(name)))
    command = [sys.executable, "-c", block("docs/inputs.md", "python")]
    subprocess.run(
        command, input=packed(1, None, row(1)), cwd=tmp_path, env=stack.env, check=True, timeout=60
    )
    stack.expect(f"{name}-", {1: [[row(1)]]})


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_link_leads_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
        ]


def test_requirements_pins_every_dependency_of_pyproject_and_nothing_of_ours():
    pins = [Requirement(line) for line in page("requirements.txt").splitlines()]
    for needed in map(Requirement, tomllib.loads(page("pyproject.toml"))["project"]["dependencies"]):
        versions = [
            next(iter(pin.specifier)).version for pin in pins if pin.name == canonicalize_name(needed.name)
        ]
        assert versions and all(version in needed.specifier for version in versions), (
            "run `make requirements`"
        )
    assert not [pin for pin in pins if pin.url or pin.name.startswith("drasi")]
