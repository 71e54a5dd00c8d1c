// Lists the samples. The filters live in the address, so every view can be linked to.
// Text from the data reaches the page only as text nodes.
"use strict";

const PAGE_SIZE = 25;
const { texts, flags, runs, tasks, groups } = JSON.parse(document.getElementById("data").textContent);
const section = document.getElementById("samples");
const form = section.querySelector("form");
let found = [];
let page = 0;
let words = [];

// Each takes a run's answer, its score by the chosen metric, and the ways in which it flipped.
const SHOWS = {
  all: ["All", () => true],
  right: ["Right", (_, score) => score.grade === "right"],
  wrong: ["Wrong", (_, score) => score.grade === "wrong"],
  flipped: ["Flipped either way", (_, __, gains) => gains.some((gain) => gain !== 0)],
  worse: ["Flipped: worse than A", (_, __, gains) => gains.some((gain) => gain < 0)],
  better: ["Flipped: better than A", (_, __, gains) => gains.some((gain) => gain > 0)],
  truncated: ["Prompt cut", (answer) => answer.has("truncated")],
  unfinished: ["Reply cut off", (answer) => answer.has("unfinished")],
  stopped: ["Reply cut at a stop string", (answer) => answer.has("stopped")],
  failed: ["No response", (answer) => answer.has("failed")],
  empty: ["Reply empty", (answer) => answer.has("empty")],
  unextracted: ["No answer extracted", (_, score) => score.missed],
  unscored: ["Not scored", (_, score) => score.unscored],
};
const NEED_TWO_RUNS = ["flipped", "worse", "better"];

// One run's answer to one document. Texts are indices into `texts`.
class Answer {
  constructor(task, run, [id, prompt, question, cut, target, reply, slice, flags, scores, extras, choices]) {
    Object.assign(this, { task, run, id, prompt, question, cut, target, reply, slice, flags, scores, extras, choices });
  }
  has(flag) {
    return (this.flags & flags[flag]) !== 0;
  }
  score(metric) {
    const [value = null, gain = 0, graded = this.reply, missed = 0, unscored = 0, picked = null] =
      this.scores[metric] ?? [];
    const right = this.task.metrics[metric]?.right;
    const isMark = value !== null && this.task.metrics[metric].isShare;
    const grade = isMark && value === right ? "right" : isMark && value === 1 - right ? "wrong" : "quiet";
    return { value, gain, graded, missed, unscored, picked, grade };
  }
  get promptText() {
    return this.prompt.map((index) => texts[index]).join("\n\n");
  }
}

for (const task of tasks) {
  task.runs = task.runs.map(
    (rows, run) => new Map(rows.map((row) => [row[0], new Answer(task, run, row)])),
  );
  // On a scale from 1 to 5, a 1 is not "right".
  const answers = task.runs.flatMap((run) => [...run.values()]);
  task.metrics.forEach((metric, index) => {
    metric.isShare = answers.every(({ scores }) => !(scores[index][0] < 0 || scores[index][0] > 1));
  });
}

// The same document in every run that has it.
function answersTo(answer) {
  const all = answer.task.runs.map((answers) => answers.get(answer.id));
  const pairsWithFirst = (one) => one.run === 0 || one.has("paired");
  return pairsWithFirst(answer) ? all.filter((one) => one && pairsWithFirst(one)) : [answer];
}

// -1 where the task lacks the chosen metric.
function metricOf(task) {
  return form.metric.value ? task.metrics.findIndex(({ label }) => label === form.metric.value) : 0;
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// The text in pieces, with each word of the search marked.
function marked(text) {
  if (!words.length) return [text];
  const pattern = new RegExp(`(${words.map((word) => word.replace(/[^\w\s\u0080-\uffff]/g, "\\$&")).join("|")})`, "i");
  const pieces = text.split(pattern);
  if (pieces.length > 2000) return [text];
  return pieces.map((piece, index) => (index % 2 ? element("mark", "", piece) : piece));
}

function chosenTasks() {
  const names = new Map(groups).get(form.task.value) ?? [form.task.value];
  return tasks.filter(({ name }) => !form.task.value || names.includes(name));
}

// An address keeps a value that has no samples, so that no other rows pass for its own.
function setFilters(wanted, keepsAbsent) {
  function offer(select, options, otherwise = options[0]?.[0]) {
    const value = wanted.get(select.name);
    const isKnown = () => options.some(([known]) => known === value);
    if (value && keepsAbsent && !isKnown()) options.push([value, `${value} (no samples)`]);
    select.replaceChildren(...options.map(([value, label = value]) => new Option(label, value)));
    select.value = isKnown() ? value : otherwise;
    select.parentElement.hidden = options.length < 2;
  }
  const distinct = (values) => [...new Set(values)].filter(Boolean).map((value) => [value]);
  const names = distinct([...groups.map(([name]) => name), ...tasks.map(({ name }) => name)]);
  offer(form.task, names.length > 1 ? [["", "All"], ...names] : names);
  const chosen = chosenTasks();
  const answers = chosen.length === 1 ? chosen[0].runs.flatMap((run) => [...run.values()]) : [];
  offer(form.slice, [["", "All"], ...distinct(answers.map((answer) => texts[answer.slice]))]);
  const metrics = distinct(chosen.flatMap((task) => task.metrics.map(({ label }) => label)));
  offer(form.metric, chosen.length > 1 && metrics.length > 1 ? [["", "Each task's first"], ...metrics] : metrics);
  const present = runs.filter((_, run) => chosen.some((task) => task.runs[run].size));
  offer(form.run, distinct(present), present.at(-1));
  if (!(wanted.get("show") in SHOWS)) wanted.delete("show");
  const shows = Object.entries(SHOWS).filter(([key]) => runs.length > 1 || !NEED_TWO_RUNS.includes(key));
  offer(form.show, shows.map(([key, [label]]) => [key, label]));
  if (form.search.value !== wanted.get("search")) form.search.value = wanted.get("search") ?? "";
}

// Every word must be somewhere in the document: in its number, its part or any of its texts.
function matcher() {
  const lowered = words.length ? texts.map((text) => text.toLowerCase()) : [];
  const hits = words.map((word) => lowered.map((text) => text.includes(word)));
  const textsOf = (one) => [
    one.target, one.reply, one.slice, one.question, ...one.prompt,
    ...one.extras.map(([, text]) => text), ...one.choices.map(([text]) => text),
  ];
  return (answer) => {
    const own = words.length ? answersTo(answer).flatMap(textsOf) : [];
    return words.every((word, at) => word === String(answer.id) || own.some((index) => hits[at][index]));
  };
}

function find() {
  words = form.search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const run = runs.indexOf(form.run.value);
  const [, isShown] = SHOWS[form.show.value];
  const [matches, slice] = [matcher(), form.slice.value];
  const needsGains = NEED_TWO_RUNS.includes(form.show.value);
  found = [];
  for (const task of chosenTasks()) {
    const metric = metricOf(task);
    for (const answer of metric < 0 ? [] : (task.runs[run]?.values() ?? [])) {
      if (slice && texts[answer.slice] !== slice) continue;
      // A flips nothing itself, so it shows what flipped in the others.
      const gains = needsGains ? (run ? [answer] : answersTo(answer)).map((one) => one.score(metric).gain) : [];
      if (isShown(answer, answer.score(metric), gains) && matches(answer)) found.push(answer);
    }
  }
  const isNamed = (answer) => Number(words.includes(String(answer.id)));
  if (words.length) found.sort((one, other) => isNamed(other) - isNamed(one));
}

function turnTo(number) {
  page = Math.max(Math.min(number, Math.ceil(found.length / PAGE_SIZE) - 1), 0);
  const start = page * PAGE_SIZE;
  const shown = found.slice(start, start + PAGE_SIZE);
  const range = `${start + 1} to ${start + shown.length} of ${found.length.toLocaleString("en")}`;
  const isSaved = chosenTasks().some((task) => task.runs[runs.indexOf(form.run.value)]?.size);
  const none = isSaved ? "No sample matches." : "No samples were saved. Run with log_samples.";
  document.getElementById("found").textContent = found.length ? range : none;
  document.getElementById("earlier").disabled = page === 0;
  document.getElementById("later").disabled = start + PAGE_SIZE >= found.length;
  document.getElementById("list").replaceChildren(...shown.map(sampleElement));
}

function sampleElement(answer) {
  const metric = metricOf(answer.task);
  const answers = answersTo(answer);
  const where = [answer.task.name, texts[answer.slice]].filter(Boolean).join(" · ");
  const target = element("span", "text", ...marked(texts[answer.target].slice(0, 200).replaceAll("\n", "↵")));
  const summary = element(
    "summary", "",
    element("div", "", element("strong", "", ...marked(`Document ${answer.id}`)), element("small", "", ...marked(where))),
    element("pre", "question", ...marked(texts[answer.question])),
    element(
      "div", "",
      element("div", "answer", element("small", "", "Target"), target),
      ...answers.map((one) => answerElement(one, metric)),
    ),
  );
  const details = element("details", "", summary);
  details.addEventListener("toggle", () => details.append(wholeElement(answers, metric)), { once: true });
  return details;
}

function answerElement(answer, metric) {
  const { value, graded, missed, unscored, grade } = answer.score(metric);
  const mark = { right: "✓", wrong: "✗" }[grade] ?? value?.toPrecision(3) ?? "";
  const badge = element("span", `badge run${answer.run % 6}`, runs[answer.run]);
  const text = texts[missed ? answer.reply : graded].slice(0, 200).replaceAll("\n", "↵");
  const causes = [
    answer.has("truncated") && "prompt cut",
    answer.has("unfinished") && `cut off by ${answer.task.limits[answer.run]}`,
    answer.has("empty") && "empty",
    missed && "no answer extracted",
    unscored && "not scored",
  ];
  return element(
    "div", "answer",
    element("span", grade, badge, ` ${mark}`),
    element("span", "text", ...marked(text)),
    ...causes.filter(Boolean).map((cause) => element("span", "flag", cause)),
  );
}

function promptBlock(answer, title) {
  if (!answer.cut) return [title, marked(answer.promptText)];
  const [tokens, letters] = answer.cut;
  const about = `the window (max_length) left room for its last ${tokens} tokens, so about the part struck out was cut`;
  const text = answer.promptText;
  return [`${title}: ${about}`, [element("del", "", text.slice(0, letters)), ...marked(text.slice(letters))]];
}

function choiceLines(answer, picked) {
  return answer.choices.flatMap(([text, likelihood, isRight], index) => {
    const marks = [index === picked && "picked", isRight && "right"].filter(Boolean).join(", ");
    const ending = element("b", isRight ? "right" : "wrong", marks && `  ← ${marks}`);
    return [...marked(`${likelihood.padStart(9)}  ${texts[text]}`), ending, "\n"];
  });
}

function wholeElement(answers, metric) {
  const [first] = answers;
  const blocks = [["Question", marked(texts[first.question])], ["Target", marked(texts[first.target])]];
  const prompts = [promptBlock(first, "Whole prompt")];
  for (const answer of answers) {
    const titled = (title) => (runs.length > 1 ? `${title} (${runs[answer.run]})` : title);
    const own = (title, text) => blocks.push([titled(title), marked(texts[text])]);
    const { graded, picked } = answer.score(metric);
    if (answer.promptText !== first.promptText || `${answer.cut}` !== `${first.cut}`) {
      prompts.push(promptBlock(answer, titled("Whole prompt")));
    }
    if (answer.target !== first.target) own("Target", answer.target);
    if (answer.choices.length) {
      blocks.push([titled("Choices, with their log-likelihoods"), choiceLines(answer, picked)]);
    } else {
      own("Reply", answer.reply);
      if (graded !== answer.reply) own("Graded as", graded);
    }
    for (const [title, text] of answer.extras) own(texts[title], text);
  }
  const parts = [...blocks, ...prompts].flatMap(([title, pieces]) => [
    element("small", "", title),
    element("pre", "", ...pieces),
  ]);
  return element("div", "whole", ...parts);
}

// The next Tab then reaches the first sample.
function goToList() {
  section.scrollIntoView();
  document.getElementById("found").focus({ preventScroll: true });
}

function follow() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  setFilters(wanted, true);
  find();
  turnTo((parseInt(wanted.get("page")) || 1) - 1);
}

// Each view is a step in the history, and the letters of one search are one step.
function remember(step) {
  const view = new URLSearchParams([...new FormData(form), ["page", page + 1]]);
  history[step === "search" && history.state === step ? "replaceState" : "pushState"](step, "", `#${view}`);
}

function drawCharts() {
  for (const chart of document.querySelectorAll(".chart")) {
    const { selectedIndex } = chart.querySelector("select");
    chart.querySelectorAll("figure").forEach((plot, index) => (plot.hidden = index !== selectedIndex));
  }
}

form.hidden = !tasks.length;
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", (event) => {
  setFilters(new URLSearchParams(new FormData(form)), false);
  find();
  turnTo(0);
  remember(event.target.name);
});
for (const [id, step] of [["earlier", -1], ["later", 1]]) {
  document.getElementById(id).addEventListener("click", () => {
    turnTo(page + step);
    remember("page");
    goToList();
  });
}
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState("link", "", link.hash);
  follow();
  goToList();
});
document.addEventListener("change", drawCharts);
window.addEventListener("pageshow", drawCharts);
window.addEventListener("popstate", follow);
follow();
if (location.hash) goToList();
