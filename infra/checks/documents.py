"""Reads the manifests in infra/ and the code blocks of the deployment page."""

import re

from ruamel.yaml import YAML

from tests.support.installs import ROOT

INFRA = ROOT / "infra"
PAGE = ROOT / "docs" / "deploy.md"


def parse(text):
    return [document for document in YAML(typ="safe").load_all(text) if document]


def read(path):
    (document,) = parse((INFRA / path).read_text())
    return document


def code_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)


def commands(block):
    return [line for line in block.replace("\\\n", " ").splitlines() if line and not line.startswith("#")]


def by_name(entries):
    """A container's `env` or a component's `metadata`, as a dict of the whole entries."""
    return {entry["name"]: entry for entry in entries}
