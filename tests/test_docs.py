import re
import shlex
from pathlib import Path

from zhner.bench.cli import build_parser
from zhner.corpora.catalog import CORPORA
from zhner.models.recipes import KEYS

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")]}


def test_docs_describe_every_recipe_key():
    assert [key for key in KEYS if f"| `{key}` |" not in PAGES["recipes.md"]] == []


def test_docs_list_every_file_of_a_mirror():
    sources = [source for name, source in CORPORA.items() if name != "sample"]
    paths = [
        f"{source.name}/{file.name}"
        for source in sources
        for file in [*source.files.values(), source.hidden_test_file]
        if file
    ]
    assert [path for path in paths if path not in PAGES["corpora.md"]] == []


def test_parser_accepts_every_command_in_the_docs():
    scripts = "\n".join(re.findall(r"```sh\n(.*?)```", "\n".join(PAGES.values()), re.DOTALL))
    commands = re.findall(r"(?:^zhner|\| zhner|-m zhner\.bench) ((?:<\w+>|[^\n#>'])+)", scripts, re.MULTILINE)
    assert len(commands) > 40
    for command in commands:
        assert build_parser().parse_args(shlex.split(command)).command, command


def test_every_relative_link_in_the_docs_has_its_file_and_heading():
    def list_anchors(path):
        headings = re.findall(r"^#+ (.+)", path.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    def list_links(path):
        prose = re.sub(r"`[^`\n]+`", "", path.read_text(encoding="utf-8"))
        return re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose)

    links = [
        (page, page.parent / target if target else page, anchor)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
        for target, anchor in list_links(page)
    ]
    assert len(links) > 50
    assert [link for link in links if not link[1].exists() or (link[2] and link[2] not in list_anchors(link[1]))] == []
