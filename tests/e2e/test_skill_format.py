"""`deft skill validate` and `inspect`, against recorded verdicts and the reference validator."""

import json
import random

import pytest
from skills_ref.validator import validate as reference_validator

from tests.support.clients import skill_files, write_skill
from tests.support.protos import ROOT
from tests.support.signing import digest, manifest
from tests.support.stack import SALES_SKILL, deft

SHARED = ROOT.parent / "shared"


def rows(folder):
    expected = folder / "expected.jsonl"
    if not expected.exists():
        pytest.skip(f"{expected} is not there")
    return [json.loads(line) for line in expected.read_text().splitlines()]


def report(command, path):
    """The command's JSON line for each skill, by its folder."""
    lines = deft("skill", command, path, "--json").stdout.split("\n")[:-1]
    return {line["path"].removeprefix(f"{path}/"): line for line in map(json.loads, lines)}


@pytest.mark.parametrize(
    "folder", [ROOT / "tests/data/skill-cases", SHARED / "skill-cases"], ids=["own", "shared"]
)
def test_every_skill_case(folder):
    for row in rows(folder):
        path = folder / row.pop("dir")
        assert deft("skill", "validate", path).returncode == (
            0 if row.pop("strict_valid") else 1
        ), path
        inspected = json.loads(deft("skill", "inspect", path, "--json").stdout)
        assert {key: inspected[key] for key in row} == row


def test_every_public_skill():
    folder = SHARED / "public-skills"
    expected = {row["dir"]: row for row in rows(folder)}
    verdicts, inspected = report("validate", folder), report("inspect", folder)
    assert set(verdicts) == set(inspected) == set(expected)
    for path, row in expected.items():
        assert verdicts[path]["valid"] == row["strict_valid"], path
        assert inspected[path]["loaded"] == ("must start with YAML" not in str(row["errors"])), path
        if row["name"]:
            assert inspected[path]["name"] == row["name"].strip()
            assert inspected[path]["description"] == row["description"].strip()[:1024]
        for diagnostic in verdicts[path]["diagnostics"]:
            assert all(diagnostic[part] for part in ("file", "line", "cause", "remedy"))


# fmt: off
VALUES = [
    "text", "two words", "账", "1.10", "no", "null", "~", "", " ", "\u3000",
    "x" * 501, "账" * 1024, "x" * 1025,
    "a: b", "a:b", "a:", "a #b", "#a", "a\tb", "\ta", "a\t", "a, b", ", a", "]",
    "'a: b'", '"a\\nb"', '"a\tb"', '"a" b', '"a', "'it''s'", '"\\q"',
    "[a]", "[a] [b]", "{a: b}", "[]", "a [b]", "&x a", "*x", "!!str a", "! a",
    "@a", "`a`", "%a", "- a", "-a", "? a",
    "|\n  a\n  b", ">-\n  a: b", "> a", "a\n  b", "a\n  b: c", "a\n\n  b", "a\n...\nb: c",
    "\n  - a\n  - b", "\n- a", "\n  a: b", "\n    a: b", "\n  a: b\n  a: c", "\n  a:\n    b: c",
    "\n\ta: b",
]
NAMES = [
    "pdf", "pdf-2", "PDF", "-pdf", "pdf-", "a--b", "a_b", "a b", "12",
    "销售", "\uff50\uff44\uff46", "é", "É", "x" * 64, "x" * 65,
]
# fmt: on
KEYS = ["license", "compatibility", "metadata", "allowed-tools", "description", "version"]


def test_generated_frontmatter_gets_the_reference_validators_verdict(tmp_path):
    generator = random.Random(1)
    folders = []
    for number in range(1500):
        name = generator.choice(NAMES) if generator.random() < 0.2 else "pdf"
        description = generator.choice(VALUES) if generator.random() < 0.4 else "Fine."
        extras = [
            f"{key}: {generator.choice(VALUES)}"
            for key in generator.choices(KEYS, k=generator.randrange(3))
        ]
        lines = [f"name: {name}", f"description: {description}", *extras]
        generator.shuffle(lines)
        text = "\n".join(["---", *lines, "---", "Body"]).replace(
            "\n", generator.choice(["\n", "\r\n"])
        )
        folders.append(f"{number}/{name if generator.random() < 0.9 else 'pdf'}")
        write_skill(tmp_path / folders[-1], {"SKILL.md": text.encode()})

    verdicts, inspected = report("validate", tmp_path), report("inspect", tmp_path)
    disagreements = [
        ((tmp_path / folder / "SKILL.md").read_text()[:150], verdicts[folder]["diagnostics"])
        for folder in folders
        if verdicts[folder]["valid"] != (reference_validator(tmp_path / folder) == [])
    ]
    assert disagreements == []
    assert 300 < sum(verdict["valid"] for verdict in verdicts.values()) < 1200
    assert all(skill["loaded"] or skill["diagnostics"] for skill in inspected.values())


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_text_that_is_not_utf8_gets_an_error_that_says_so(tmp_path, encoding):
    folder = write_skill(
        tmp_path / "cafe",
        {"SKILL.md": "---\nname: cafe\ndescription: Café\n---\n".encode(encoding)},
    )
    result = deft("skill", "validate", folder)
    line = 3 if encoding == "latin-1" else 1
    assert result.returncode == 1
    assert f"{folder}/SKILL.md:{line}: error: the file is not UTF-8 text" in result.stdout
    assert "Save it as UTF-8" in result.stdout
    assert not json.loads(deft("skill", "inspect", folder, "--json").stdout)["loaded"]


def test_the_digest_is_that_of_the_documented_manifest(tmp_path):
    files = skill_files("pdf", **{"scripts/run": b"echo\r\n", "scripts-old": b"", "é": b"x"})
    litter = {
        ".git/HEAD": b"x",
        "scripts/__pycache__/a.pyc": b"x",
        ".DS_Store": b"x",
        "__MACOSX/a": b"x",
    }
    folder = write_skill(tmp_path / "pdf", files | litter)
    (folder / "scripts/run").chmod(0o744)
    (folder / "é").chmod(0o655)
    (folder / "link").symlink_to("scripts/run")

    expected = digest(manifest(files | {"link": files["scripts/run"]}, {"scripts/run", "link"}))
    assert json.loads(deft("skill", "inspect", folder, "--json").stdout)["digest"] == expected


@pytest.mark.parametrize("path", [".", "./", "SKILL.md", "../sales-summary/", "scripts/.."])
def test_the_example_is_valid_however_its_path_is_written(path):
    result = deft("skill", "validate", path, cwd=SALES_SKILL)
    assert (result.returncode, result.stdout.count("\n")) == (0, 1), result.stdout


def test_a_path_with_no_skill_is_a_failure(tmp_path):
    for path, cause in [(tmp_path, "there is no SKILL.md"), (tmp_path / "missing", "No such file")]:
        result = deft("skill", "validate", path)
        assert (result.returncode, cause in result.stderr) == (1, True)
