"""The HTML report, as Chromium shows it."""

import json
import re
import runpy
from pathlib import Path

import pytest

from harness_models import Reply
from harness_tasks import BUILTINS
from tests.runner.workspace import ABSENT, CHOICE, DATA, SUMS

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"><!-- samples --> {{ 7*7 }} \ud800"
PATTERN = """\
filter_list:
  - name: word
    filter: [{function: regex, regex_pattern: "(yes|no|maybe)"}, {function: take_first}]"""


class Page:
    def __init__(self, browser):
        self.run, self._browser = browser.run, browser

    def open(self, file, view="", **size):
        self._browser.open(file, view=view, **size)

    def text(self, selector):
        return self.run(f"document.querySelector({selector!r}).innerText")

    def click(self, selector):
        self.run(f"document.querySelector({selector!r}).click()")

    def choose(self, **fields):
        """Set filters as a reader would, and give the documents that are then listed."""
        for name, value in fields.items():
            self.run(
                f"form.{name}.value = {json.dumps(value)};"
                f"form.{name}.dispatchEvent(new Event('input', {{bubbles: true}}))"
            )
        titles = self.run("[...document.querySelectorAll('summary strong')].map(e => e.innerText)")
        return [int(title.split()[1]) for title in titles]

    def key(self, key, code, text=""):
        for kind in ("keyDown", "keyUp"):
            self._browser.call(
                "Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code, text=text
            )
        self.run("0")

    def back(self):
        self.run("history.back()")
        self.run("0")

    def overflows(self):
        return self.run(
            "document.documentElement.scrollWidth > document.documentElement.clientWidth"
        )

    def troubles(self):
        """Errors, and requests for anything but the file itself."""
        methods = [event["method"] for event in self._browser.events]
        requests = methods.count("Network.requestWillBeSent") - 1
        return requests + methods.count("Runtime.exceptionThrown") + methods.count("Log.entryAdded")


@pytest.fixture(scope="module")
def browser(repo):
    driver = runpy.run_path(repo / "benchmarks" / "tools" / "chromium.py")
    if not driver["PROGRAM"]:
        pytest.skip("chromium is not on PATH")
    with driver["Chromium"]() as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    page = Page(browser)
    yield page
    assert page.troubles() == 0


def test_two_runs_side_by_side_and_every_filter(run, extend, harness, page):
    extend(PATTERN)
    run([39], save="a", name="first")
    odd = {21: Reply("", truncated=True), 22: Reply("Perhaps", "length")}
    run([1, 2], replies=odd, save="b", name="second")
    assert harness("report a b -o r.html") == (0, "Report: r.html\n")
    page.open("r.html")
    scores = page.text("#scores")
    assert all(part in scores for part in ("0.9750", "0.871 to 0.996", "0.9000", "-0.0750"))
    assert page.choose() == [*range(25)]
    page.click("#later")
    assert page.choose() == [*range(25, 40)]
    for show, expected in {
        "wrong": [1, 2, 21, 22],
        "flipped": [1, 2, 21, 22, 39],
        "better": [39],
        "truncated": [21],
        "empty": [21],
        "unfinished": [22],
        "unextracted": [21, 22],
    }.items():
        assert page.choose(show=show) == expected
    assert page.choose(show="wrong", run="A") == [39]
    assert page.choose(show="right", run="B", slice="b", search="q2") == [20, *range(23, 30)]
    assert page.choose(show="all", slice="", search="PERHAPS") == [22]
    page.click("#list summary")
    assert all(part in page.text(".whole") for part in ("Q22:", "yes", "Perhaps", "[invalid]"))
    page.click("#scores a")
    assert page.choose() == [1, 2, 21, 22]
    page.click(".plot a:last-child")
    assert page.choose() == [*range(20, 40)]
    assert page.run("document.querySelector('.track .majority').style.left") == "75%"


def test_model_text_stays_text(run, page):
    run(save="main")
    replies = dict.fromkeys(range(40), HOSTILE)
    run(replies=replies, name="<img src=x>", baseline="main", report="r.html")
    page.open("r.html")
    page.click("#list summary")
    assert page.run("document.images.length") == 0
    assert HOSTILE[:-2] in page.text(".whole")
    assert "Regression: quiz" in page.text("#gates")
    assert "<img src=x>" in page.text("header")


def test_lm_evals_choices_a_group_and_a_run_without_samples(run, harness, lm_eval_run, page):
    run(output_path="bare", tasks="exam")
    harness(f"report {lm_eval_run} bare -o r.html")
    page.open("r.html")
    assert "exam by task" in page.text("main")
    assert page.choose(task="pick", show="wrong") == [*range(0, 40, 4)]
    page.click("#list summary")
    assert "-2.500   no" in page.text(".whole")
    harness("report bare -o r.html")
    page.open("r.html")
    assert "No samples were saved" in page.text("#samples")


def test_unscored_replies_can_be_read(run, page):
    run(output_path="out", predict_only=True, report="r.html")
    page.open("r.html")
    assert page.choose(search="Q39") == [39]


def test_the_report_holds_no_secret(run):
    run(replies={1: "sk-very-secret"}, model_args={"api_key": "sk-very-secret"}, report="r.html")
    assert "sk-very-secret" not in Path("r.html").read_text()


def test_gates_that_hold_are_listed(run, page):
    run(expect={"quiz": {"exact_match": {"min": 0.5}}}, report="r.html")
    page.open("r.html")
    assert "1 of 1 passed" in page.text("#gates")
    assert "meets min 0.5" in page.text("#gates")


@pytest.mark.parametrize(
    ("wrong", "advice"), [([], "Ship"), (range(12), "Do not ship"), ([1, 2, 3], "Cannot tell")]
)
def test_the_first_screen_gives_the_answer(run, harness, page, wrong, advice):
    run(save="main")
    run(wrong, save="gated", baseline="main", report="r.html")
    page.open("r.html", width=390, height=700)
    assert page.text("#advice h2").startswith(advice)
    assert "baseline was main" in page.text("#advice")
    assert page.run("document.getElementById('advice').getBoundingClientRect().bottom") < 700
    if wrong:
        page.click("#gates a")
        assert (page.choose(), page.run("form.show.value")) == ([*wrong], "worse")
    harness("report gated -o r.html")
    page.open("r.html")
    assert "against the baseline main" in page.text("#gates")


def test_without_a_gate_the_comparison_decides(run, harness, page):
    for name, wrong in {"a": [], "b": range(12), "c": [1, 2, 3]}.items():
        run(wrong, save=name)
    for runs, advice, words in (
        ("a b", "Do not ship", "clearly worse"),
        ("a c", "Cannot tell", "within noise"),
        ("a", "Cannot tell", ""),
    ):
        harness(f"report {runs} -o r.html")
        page.open("r.html")
        assert page.text("#advice h2").startswith(advice)
        assert words in page.text("#scores")


@pytest.mark.parametrize("width", [390, 1300])
def test_a_sweep_with_a_group_and_a_grid_fits_the_window(run, harness, page, width):
    Path("tasks/quiz.yaml").write_text(
        Path("tasks/quiz.yaml").read_text().replace("topic", "[topic, answer]")
    )
    for step in (0, 12, 16, 4, 8):
        run(range(16 - step), save=f"out/step{step}", label=f"step{step}", tasks="exam")
    harness("report out -o r.html")
    page.open("r.html", width=width)
    assert not page.overflows()
    assert page.run(
        "[...document.querySelectorAll('.cell')]"
        ".every(e => e.getBoundingClientRect().right < innerWidth)"
    )
    titles = page.run("[...document.querySelectorAll('circle title')].map(e => e.textContent)")
    assert [title.split(":")[0] for title in titles] == [f"step{n}" for n in (0, 4, 8, 12, 16)]
    assert "n=15" in page.text(".heat")
    page.click(".heat td a")
    assert page.choose() == [0, 4, 8, 12, 16]


def test_back_reload_and_the_keyboard_keep_the_view(run, page):
    run([1, 2], report="r.html")
    page.open("r.html")
    assert page.choose(show="wrong") == [1, 2]
    page.back()
    page.click("#later")
    address = page.run("location.hash")
    page.open("r.html", address)
    assert page.choose() == [*range(25, 40)]
    page.run("document.querySelector('.plot a').focus()")
    page.key("Enter", 13, "\r")
    page.key("Tab", 9)
    assert page.run("document.activeElement.innerText").startswith("Document 0")
    page.back()
    assert page.choose() == [*range(25, 40)]


def test_controls_list_the_rows_that_they_name(run, extend, harness, page):
    extend(
        PATTERN + "\n  - {name: digit, filter: [{function: regex, "
        "regex_pattern: '(e)'}, {function: take_first}]}"
    )
    run(save="a", tasks="quiz,other")
    run(
        [3],
        save="b",
        tasks="quiz,other",
        replies={5: Reply("yes", "length", prompt_tokens=1, truncated=True)},
    )
    run(output_path="bare", tasks="quiz,other")
    harness("report a b bare -o r.html")
    page.open("r.html")
    assert "cut off by max_gen_toks 256" in page.text("#causes")
    page.click("#causes a")
    assert page.choose() == [*range(0, 40, 4)]
    assert page.choose(task="", metric="exact_match", run="A", show="flipped") == [3]
    assert page.choose(run="B", show="truncated") == [5]
    page.click("#list summary")
    assert "its last 1 tokens" in page.text(".whole")
    page.open("r.html", "#task=quiz&run=C")
    assert (page.choose(), "No samples were saved" in page.text("#found")) == ([], True)
    page.open("r.html", "#task=quiz")
    assert page.choose(search="17")[0] == 17
    assert page.choose(search="maybe q3") == [3]
    assert page.text("#list mark").lower() == "q3"


def test_choices_perplexity_notes_and_tasks_without_a_score(work, page):
    work.task(
        "norm",
        CHOICE,
        doc_to_text="question",
        metric_list=[{"metric": "acc"}, {"metric": "acc_norm"}],
        doc_to_choice=["n", "a long yes"],
        num_fewshot=2,
    )
    work.task("text", DATA, output_type="loglikelihood_rolling", doc_to_target="question")
    work.task("judged", SUMS, metric_list=[{"metric": "judge"}])
    work.task("code", SUMS, metric_list=[{"metric": "run_code"}], optional=True)
    work.task("absent", ABSENT)
    work.task("broken", SUMS, metric_list=[{"metric": "f1"}])
    work.write(
        "tasks/sums.jsonl",
        "".join(json.dumps({"a": n, "b": 1, "question": f"Why {n}?"}) + "\n" for n in range(5)),
    )
    judge = "--judge_model dummy --judge_model_args 'reply=No. It is <b>off</b>.'"
    flags = f"{judge} --confirm_run_unsafe_code --on_missing_data skip --report r.html"
    work.command(f"-C run.yaml -M dummy -t norm,text,judged,code,absent,broken {flags}")
    page.open("r.html", "#task=norm&metric=acc_norm", width=390)
    assert all(
        part in page.text("#scores")
        for part in ("word_perplexity", "skipped:", "failed:", "judged by dummy")
    )
    assert page.text("#list .question") == "Why 0?"
    page.click("#list summary")
    assert re.search(r"n +← right\n.*a long yes +← picked", page.text(".whole"))
    notes = {"judged": "It is <b>off</b>."}
    notes |= {} if BUILTINS.metrics["run_code"].unavailable() else {"code": "NameError"}
    for task, note in notes.items():
        page.choose(task=task)
        page.click("#list summary")
        assert note in page.text(".whole")
    assert not page.overflows()


def test_the_chosen_chart_is_the_one_shown_after_coming_back(run, extend, page):
    extend("metric_list: [{metric: exact_match}, {metric: exact_match, name: other}]")
    run(report="r.html")
    page.open("r.html")
    page.run(
        "document.querySelector('.chart select').selectedIndex = 1;"
        "dispatchEvent(new Event('pageshow'))"
    )
    assert page.run("[...document.querySelectorAll('.chart figure')].map(e => e.hidden)") == [
        True,
        False,
    ]


def test_white_on_every_badge_has_enough_contrast(repo):
    (sheet,) = repo.glob("packages/harness-runner/src/**/report.css")
    colours = re.findall(r"--run: #(\w{6})", sheet.read_text())
    assert len(colours) == 6
    for colour in colours:
        linear = [((part / 255 + 0.055) / 1.055) ** 2.4 for part in bytes.fromhex(colour)]
        assert 1.05 / (0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05) >= 4.5
