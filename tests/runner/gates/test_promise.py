"""The gates' promise, through real runs under random combinations of features.

A broken model passes in at most 5% of runs, a sound one regresses in at most 5%, and every
interface gives one verdict for one run. `pytest -s` prints the rates that docs/gates.md gives.
A new feature belongs in `Trial`.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import attrs
import pytest
import yaml
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from tabulate import tabulate

from harness_config import EvaluatorConfig
from harness_runner import evaluate, load_run, sweep
from harness_runner.cli import main as cli
from tests.runner.gates.subjects import BROKEN, SOUND

OUTCOMES = ("pass", "inconclusive", "regression", "stale", "error")
EXIT_CODES = {"pass": 0, "regression": 1, "error": 2, "stale": 3, "inconclusive": 4}
ADVICE = {"pass": "ship", "regression": "stop"}
RULES = {
    "none": None,
    "tolerance": {"tolerance": 0.05},
    "max_drop": {"max_drop": 0.05},
    "min_recovery": {"min_recovery": 0.945},
    "min": {"min": 0.5},
    "max": {"max": 1},
}
MEMBER_RULES = {"none": None, "max_drop": {"max_drop": 0.25}, "tolerance": {"tolerance": 0.25}}
JUDGED = {"metric": "judge", "name": "right", "prompt": "Is [{{question}}|{{reply}}] right?"}
SCORED = "{metric: !function scorer.right, higher_is_better: true}"


@attrs.frozen
class Trial:
    """One combination of features. Each field's choices are in `FEATURES`."""

    seed: int
    group: str | None
    clusters: str | None
    repeats: int
    subset: int | None
    stop_early: bool
    rule: str
    member_rule: str
    has_judge: bool

    @property
    def broken_models(self):
        needs = {"wrong on one member": self.group}
        needs["wrong on large clusters"] = self.clusters == "uneven"
        return [name for name in BROKEN if needs.get(name, True)]

    def write(self):
        """The tasks, and eval.yaml with the gates. The slice and the large clusters hold 10%."""
        Path("scorer.py").write_text("from subjects import right\n")
        for task, size in {"main": 400, **({"small": 24} if self.group else {})}.items():
            rows = (self._document(task, number, size) for number in range(size))
            Path(f"{task}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
            keys = {"task": task, "dataset_path": f"{task}.jsonl", "doc_to_text": "question"}
            keys |= {"doc_to_target": "answer", "breakdown": "slice", "repeats": self.repeats}
            keys |= {"cluster": "cluster"} if self.clusters else {}
            metric = json.dumps(JUDGED) if self.has_judge else SCORED
            Path(f"{task}.yaml").write_text(f"{yaml.safe_dump(keys)}metric_list: [{metric}]\n")
        if self.group:
            averages = [{"metric": "right", "weight_by_size": self.group == "by size"}]
            keys = {"group": "both", "task": ["main", "small"], "aggregate_metric_list": averages}
            Path("both.yaml").write_text(yaml.safe_dump(keys))
        Path("eval.cfg").write_text(yaml.safe_dump(self.settings | self.gates))

    @property
    def settings(self):
        keys = {"tasks": "both" if self.group else "main", "include_path": ".", "max_failed": 0.5}
        keys |= {"subset": self.subset} if self.subset else {}
        return keys | ({"judge_model": "judge"} if self.has_judge else {})

    @property
    def gates(self):
        rules = {"both" if self.group else "main": RULES[self.rule]}
        rules |= {"small": MEMBER_RULES[self.member_rule]} if self.group else {}
        expect = {name: {"right": rule} for name, rule in rules.items() if rule}
        keys = {"baseline": "baseline", "stop_early": self.stop_early}
        return keys | ({"expect": expect} if expect else {})

    def _document(self, task, number, size):
        cluster = f"own{number}"
        if self.clusters == "even":
            cluster = f"small{number // 4}"
        elif self.clusters == "uneven" and number < size // 10:
            cluster = f"large{number % 3}"
        part = "rare" if number >= size * 0.9 else "common"
        question = f"{self.seed} {task} {number} {part} {cluster}"
        return {"question": question, "answer": "yes", "slice": part, "cluster": cluster}


FEATURES = {
    "group": [None, "by size", "equal"],
    "clusters": [None, "even", "uneven"],
    "repeats": [1, 1, 2],
    "subset": [None, None, 60, 200],
    "stop_early": [False, True],
    "rule": ["none", "none", *RULES],
    "member_rule": ["none", *MEMBER_RULES],
    "has_judge": [False, True],
}


def outcomes_of(run):
    return {name: verdict.outcome for name, verdict in run.verdicts.items()}


def gravest(outcomes):
    order = ("error", "regression", "stale", "inconclusive", "pass")
    return next(outcome for outcome in order if outcome in outcomes.values())


def advice(*runs):
    assert cli.main(["report", *runs, "--file", "report.html"]) == 0
    return re.search(r'id="advice" class="(\w+)"', Path("report.html").read_text())[1]


def by_command(trial, model, outcomes):
    code = cli.main(["run", "--config", "eval.cfg", "--model", model, "-o", "again"])
    assert (code, outcomes_of(load_run("again"))) == (EXIT_CODES[gravest(outcomes)], outcomes)


def by_rescore(trial, model, outcomes):
    code = cli.main(["rescore", "new", "--config", "eval.cfg", "--output_path", "again"])
    assert (code, outcomes_of(load_run("again"))) == (EXIT_CODES[gravest(outcomes)], outcomes)


def by_sweep(trial, model, outcomes):
    entries = [{"label": "first", "model": "noisy"}, {"label": "second", "model": model}]
    runs = sweep(EvaluatorConfig.from_config("eval.cfg"), sweep=entries)
    assert outcomes_of(runs[1]) == outcomes


def by_report(trial, model, outcomes):
    expected = "stop" if "regression" in outcomes.values() else ADVICE.get(gravest(outcomes))
    assert advice("baseline", "new") == (expected or "unsure")
    if "expect" not in trial.gates and not trial.stop_early:  # Then it needs no saved verdict.
        evaluate(model, output_path="again", log_samples=True, **trial.settings)
        assert advice("baseline", "again") == (expected or "unsure")


def by_xdist(trial, model, outcomes):
    words = ["-n2", "--eval-config=eval.cfg", f"--eval-model={model}", "--eval-output-path=again"]
    ended = subprocess.run([sys.executable, "-m", "pytest", *words], capture_output=True, text=True)
    assert ended.returncode == (gravest(outcomes) != "pass"), ended.stdout
    assert outcomes_of(load_run("again")) == outcomes


@pytest.fixture
def in_new_folder(tmp_path, monkeypatch):
    """Installs the functions. Each call moves to an empty folder."""
    info = tmp_path / "site" / "subjects-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: subjects\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[harness]\nsubjects = subjects\n")
    shutil.copy(Path(__file__).with_name("subjects.py"), info.parent)
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setenv("PYTHONPATH", str(info.parent), prepend=os.pathsep)
    monkeypatch.setattr("gc.freeze", lambda: None)

    def move(name):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)

    return move


@pytest.mark.parametrize(
    ("trials", "each", "xdist_every"),
    [
        pytest.param(4, 3, 0, id="quick"),
        pytest.param(120, 4, 40, id="long", marks=pytest.mark.heavy),
    ],
)
def test_no_broken_model_passes_and_no_sound_one_regresses(
    in_new_folder, capsys, trials, each, xdist_every
):
    """Each trial runs `each` broken models, and as many sound ones."""
    counts, seeds = defaultdict(Counter), []
    interfaces = [by_command, by_rescore, by_report, by_sweep]

    # Shrinking would count its runs too.
    @settings(max_examples=trials, phases=[Phase.generate])
    @given(st.integers(0, 2**32))
    def run_trial(seed):
        """The features come from the seed, since hypothesis' own choices lean to the first."""
        draw, number = random.Random(seed), len(seeds)
        trial = Trial(seed, **{name: draw.choice(own) for name, own in FEATURES.items()})
        seeds.append(seed)
        in_new_folder(str(number))
        trial.write()
        evaluate("unchanged", output_path="baseline", log_samples=True, **trial.settings)
        models = draw.sample(trial.broken_models, each) + draw.sample([*SOUND], min(each, 3))
        checked = draw.choice(models)
        for model in models:
            saving = {"output_path": "new", "log_samples": True} if model == checked else {}
            outcomes = outcomes_of(evaluate(model, **trial.settings, **trial.gates, **saving))
            counts[model][gravest(outcomes)] += 1
            if model == checked:
                is_on_xdist = xdist_every and number % xdist_every == xdist_every - 1
                interface = by_xdist if is_on_xdist else interfaces[number % len(interfaces)]
                interface(trial, model, outcomes)

    run_trial()
    broken, sound = (sum((counts[name] for name in own), Counter()) for own in (BROKEN, SOUND))
    rows = {name: counts[name] for name in (*BROKEN, *SOUND)} | {"broken": broken, "sound": sound}
    capsys.readouterr()
    table = [[name, own.total(), *(own[one] for one in OUTCOMES)] for name, own in rows.items()]
    print("\n" + tabulate(table, ["Model", "Runs", *OUTCOMES], "pipe"))
    assert broken["pass"] <= 0.05 * broken.total()
    assert sound["regression"] <= 0.05 * sound.total()
    assert all(counts[name]["pass"] <= max(0.05 * counts[name].total(), 1) for name in BROKEN)
    # Gates that never decide would keep both promises.
    assert sound["pass"] >= 0.5 * sound.total()
    assert broken["regression"] >= 0.4 * broken.total()
    assert not (sound["stale"] or sound["error"] or broken["stale"])
