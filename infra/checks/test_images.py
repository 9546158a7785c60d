"""The Dockerfiles, as far as they can be checked without a builder."""

import json

import pytest

from infra.checks.documents import INFRA
from infra.checks.image import build_context, instructions
from infra.checks.programs import output

IMAGES = ["functions", "slim"]


@pytest.mark.parametrize("name", IMAGES)
def test_the_command_line_works_in_the_image(images, name):
    result = images(name).run("drasi-workflows", "check", INFRA / "example" / "reaction.yaml")
    assert "open-orders" in output(result)
    assert images(name).run("drasi-workflows", "check", "missing.yaml").returncode == 2


def test_requirements_txt_holds_all_that_the_package_needs(images):
    assert "No broken requirements" in output(images("slim").run("python", "-m", "pip", "check"))


@pytest.mark.parametrize("name", IMAGES)
def test_the_image_runs_as_the_charts_user(rendered, name):
    context = rendered[name].pod["spec"]["securityContext"]
    assert dict(instructions(name))["USER"] == f"{context['runAsUser']}:{context['runAsGroup']}"
    assert context["runAsUser"] != 0


@pytest.mark.parametrize("name", IMAGES)
def test_no_shell_stands_between_the_program_and_sigterm(name):
    steps = dict(instructions(name))
    program = json.loads(steps.get("ENTRYPOINT") or steps["CMD"])[0]
    assert not program.endswith("sh")


def test_the_functions_host_listens_where_the_chart_probes(rendered, images):
    port = rendered["functions"].container["ports"][0]["containerPort"]
    assert images("functions").variables["ASPNETCORE_URLS"] == f"http://+:{port}"


@pytest.mark.parametrize("name", IMAGES)
def test_the_image_of_a_users_project_has_its_code_and_the_command_line(project_images, name):
    image = project_images(name)
    assert "open-orders" in output(image.run("drasi-workflows", "check"))
    assert image.path("function_app.py").exists()
    assert not image.path("local.settings.json").exists()
    assert image.settings["USER"] == dict(instructions(name))["USER"]


def test_the_builder_is_sent_no_settings_tests_or_history():
    sent = {file.parts[0] for file in build_context()}
    assert {"shared", "handlers", "function_app.py"} <= sent
    assert not {"local.settings.json", ".git", ".venv", "tests"} & sent
