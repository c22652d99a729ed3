"""The examples of the README and the docs run, and the reference is complete."""

import re
import shlex
from dataclasses import fields, replace
from pathlib import Path

import pytest
from helpers import run_cli
from PIL import Image
from sklearn.datasets import load_wine

from deepjury import Distortion, Heads, JuryClassifier, Noise, Recipe
from deepjury.ensemble import planning
from deepjury.ensemble.groups import network, trees

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def example_directory(tmp_path, digits, monkeypatch):
    """Create the files that the examples read. Networks and trees are reduced, so that the examples run quickly."""
    monkeypatch.chdir(tmp_path)
    wines = load_wine(as_frame=True).frame.rename(columns={"target": "grape"})
    wines.rename_axis("bottle").to_csv("wines.csv")
    for number, (image, label) in enumerate(zip(digits[0][:40], digits[1], strict=False)):
        Path(f"photos/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{label}/{number}.png")
    resolve_config = planning.resolve_network_config

    def resolve_small_config(*arguments):
        config = resolve_config(*arguments)
        recipe = replace(config.recipe, pool_after=None, kernel_sizes=())
        return replace(config, epochs=1, hidden_layer_sizes=(4,), recipe=recipe)

    for module in (planning, network):
        monkeypatch.setattr(module, "resolve_network_config", resolve_small_config)
    monkeypatch.setattr(trees, "MAX_STALE_CHECKS", 1)
    monkeypatch.setattr(trees, "MIN_IMPROVEMENT", 0.9)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, example_directory):
    text, names = page.read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path("designs.toml").write_text(code)
        elif language == "console":
            for line in code.splitlines():
                result = run_cli(*shlex.split(line, comments=True)[1:])
                assert result.status == 0, f"{line}\n{result.err}"
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (file or page.name)
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_names_every_parameter_and_setting():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    settings = [field.name for group in (Recipe, Noise, Distortion, Heads) for field in fields(group)]
    assert not [name for name in [*JuryClassifier().get_params(), *settings] if f"`{name}`" not in reference]
