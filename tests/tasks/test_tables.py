import json
from xml.etree import ElementTree

import pytest

from mdf.tasks.tables import as_latex, as_markdown

FACTS = {
    "task": "links",
    "protocol": "holdout",
    "seed": 1,
    "sizes": {"test_pairs": 1200},
    "intervals_over": "seeds",
    "notes": ["5% of <b> & $x"],
    "results": [
        {
            "model": "a|b_c",
            "seconds": 1.26,
            "metrics": {"hit_at_1": 0.5},
            "intervals": {"hit_at_1": [0.25, 1.0]},
        },
        {"model": "[x](y)\n\\z", "seconds": 0, "metrics": {"hit_at_1": None}, "intervals": {}},
    ],
}


def test_markdown_keeps_text_as_text():
    assert as_markdown(FACTS).splitlines() == [
        "### links, protocol holdout, seed 1: test pairs 1,200",
        "",
        "| model | hit_at_1 | seconds |",
        "|---|---|---|",
        r"| a\|b_c | 0.500 [0.250, 1.000] | 1.3 |",
        r"| [x]\(y) \\z | - | 0.0 |",
        "",
        "Brackets hold 95% intervals over seeds.",
        "",
        r"5% of \<b\> \& \$x",
    ]


def test_latex_keeps_text_as_text():
    lines = as_latex(FACTS | {"notes": ["Leak: 5% of <b> & $x", "two\nlines"]}).splitlines()
    assert any(line.startswith(r"a\textbar{}b\_c & ") for line in lines)
    assert r"{[}x{]}(y) \textbackslash{}z & -- \\" in lines and "% two lines" in lines
    assert any(line.endswith(r"Leak: 5\% of \textless{}b\textgreater{} \& \$x}") for line in lines)


def test_latex_has_headings_a_label_and_the_best_in_bold():
    difference = {"baseline": "recent", "value": 0.25, "low": None, "high": None, "p": None}
    results = [
        {"model": "recent", "metrics": {"ndcg_at_5": 0.5, "mrr": 0.25}, "intervals": {}},
        {
            "model": "mine",
            "metrics": {"ndcg_at_5": 0.4, "mrr": 0.5},
            "intervals": {},
            "differences": {"mrr": difference},
        },
    ]
    lines = as_latex(FACTS | {"results": results, "metric": "mrr"}).splitlines()
    assert r"\label{tab:links-holdout}" in lines and r"Model & NDCG@5 & MRR & Difference \\" in lines
    assert r"recent & $\mathbf{0.500}$ & $0.250$ & -- \\" in lines
    assert r"mine & $0.400$ & $\mathbf{0.500}$ & $+0.250$ \\" in lines


def test_the_command_writes_each_kind_of_file(context_study, cli, tmp_path):
    study = context_study({"level": range(20), "label": ["$\\a$<"] * 10 + ["b"] * 10})
    files = [word for suffix in ("md", "tex", "svg", "json") for word in ("--out", tmp_path / f"a.{suffix}")]
    run = cli("bench", "context", study, "--models", "tree", "--option", "ablation=true", "--json", *files)
    facts = json.loads(run.out)
    assert json.loads((tmp_path / "a.json").read_text()) == facts
    assert (tmp_path / "a.md").read_text() == as_markdown(facts)
    assert (tmp_path / "a.tex").read_text().count(r"\begin{table}") == 1
    assert {"$\\a$<", "battery", "auroc"} <= set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())


@pytest.mark.parametrize(("name", "cause"), [("a.docx", ".tex"), ("study/a.md", "a.md is inside")])
def test_a_bad_destination_is_refused_before_any_work(make_study, cli, name, cause):
    study = make_study().path
    assert cause in cli("bench", "context", study, "--out", study.parent / name).err
