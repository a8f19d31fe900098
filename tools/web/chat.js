// The conversation: asking, streaming, stopping and keeping it.

import { streamChat } from "./api.js";
import { announce, byId, fill, showTrouble } from "./dom.js";
import { chosenFiles, isReady, onChoice, uploaded } from "./files.js";
import { load, save } from "./saved.js";
import { inEachLanguage, t } from "./strings.js";
import { withImageFiles } from "./texts.js";
import { watchTiersClosely } from "./tiers.js";
import { remarksOn, TurnView } from "./turn.js";
import { closeViewer } from "./viewer.js";

const input = byId("question");
const scroller = byId("scroller");

// A turn has `question`, `whole`, `files`, `reasoning` and `answer`. It ends with `error`, or with `finish`
// and what came with that; one that has neither was stopped.
let turns = load("turns", []);
let cleared = []; // Those before "New chat".
let running = null; // {turn, view, controller}

function keep() {
  save("draft", input.value);
  showTrouble("storage", save("turns", turns) ? "" : t("unsaved"));
}

// A file goes with the first question that had it, so that a follow-up's prompt starts as the last one did.
// Gives the `messages`, and the `files` in the order that they have there, each with its `message`.
function compose(question, chosen) {
  const past = turns.filter((turn) => turn.answer && !turn.error);
  const files = chosen.map(({ id, filename }) => {
    const first = past.findIndex((turn) => turn.files.some((file) => file.id === id));
    return { id, filename, message: 2 * (first < 0 ? past.length : first) };
  });
  files.sort((a, b) => a.message - b.message);

  const texts = [...past.flatMap((turn) => [turn.question, turn.answer]), question];
  const messages = texts.map((text, i) => {
    const own = files.filter((file) => file.message === i);
    const parts = [...own.map(({ id }) => ({ type: "file", file: { file_id: id } })), { type: "text", text }];
    return { role: i % 2 === 0 ? "user" : "assistant", content: own.length > 0 ? parts : text };
  });
  return { messages, files };
}

// Makes a change to a turn, and follows it if the reader was at the end. The answer stays in view.
function following(view, change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  const { top, height } = scroller.getBoundingClientRect();
  if (atEnd) scroller.scrollTop += Math.max(0, view.answerBottom - (top + height / 3));
}

async function ask({ question, whole }) {
  const chosen = chosenFiles();
  const turn = { question, whole, files: [], reasoning: "", answer: "" };
  const view = new TurnView(turn);
  const controller = new AbortController();
  const started = performance.now();
  const showProgress = () => {
    const seconds = Math.floor((performance.now() - started) / 1000);
    const status = t(chosen.every(isReady) ? "working" : "waitingForFiles");
    following(view, () => view.showProgress(seconds < 2 ? status : `${status} · ${t("seconds", seconds)}`));
  };
  // Pieces may come faster than they can be drawn.
  let frame;
  const showSoon = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(showProgress);
  };
  running = { turn, view, controller };
  turns.push(turn);
  byId("turns").append(view.element);
  drawControls();
  showProgress();
  scroller.scrollTop = scroller.scrollHeight;
  const clock = setInterval(showSoon, 1000);
  const stopWatching = watchTiersClosely();

  try {
    await uploaded(chosen, controller.signal);
    const { messages, files } = compose(question, chosen);
    turn.files = files;
    // Unless it is told, the server decides whether a question needs the whole text.
    const fields = { messages, end_loops: true, whole: (whole && files.length > 0) || undefined };
    for await (const chunk of streamChat(fields, controller.signal)) {
      const { delta, finish_reason: finish } = chunk.choices[0];
      turn.reasoning += delta.reasoning_content ?? "";
      turn.answer += delta.content ?? "";
      const { heat, doubtful, coverage } = chunk;
      const sources = await withImageFiles(chunk.sources, files);
      if (finish) Object.assign(turn, { finish, sources, heat, doubtful, coverage });
      showSoon();
    }
  } catch (error) {
    if (!controller.signal.aborted) turn.error = error.message;
  }

  clearInterval(clock);
  cancelAnimationFrame(frame);
  stopWatching();
  running = null;
  following(view, () => view.showResult(askAgain));
  announce([turn.answer, ...remarksOn(turn).map(([, text]) => text)].join(" "));
  drawControls();
  keep();
}

function askAgain() {
  byId("turns").lastChild.remove();
  input.focus();
  ask(turns.pop());
}

function submit() {
  const question = input.value.trim();
  if (!question || running) return;
  setDraft("");
  ask({ question, whole: byId("whole").checked });
  byId("whole").checked = false;
}

function setDraft(text) {
  input.value = text;
  fitInput();
}

function fitInput() {
  input.style.height = "auto";
  input.style.height = `${input.scrollHeight}px`;
}

function replaceTurns(next) {
  running?.controller.abort();
  if (turns.length > 0) cleared = turns;
  turns = next;
  closeViewer();
  drawTurns();
  keep();
  input.focus();
}

function drawControls() {
  const names = chosenFiles().map((file) => file.filename);
  byId("scope").textContent = names.length > 0 ? t("scope", names) : t("noFile");
  Object.assign(byId("whole-option"), { hidden: names.length === 0, title: t("wholeHelp") });
  byId("send").textContent = t(running ? "stop" : "send");
  byId("welcome").hidden = turns.length > 0;
  byId("restore").hidden = cleared.length === 0;
}

function drawTurns() {
  const draw = (turn) => {
    if (turn === running?.turn) return running.view.element;
    const view = new TurnView(turn);
    view.showResult(askAgain);
    return view.element;
  };
  fill(byId("turns"), turns.map(draw));
  drawControls();
  scroller.scrollTop = scroller.scrollHeight;
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  running ? running.controller.abort() : submit();
});
input.addEventListener("keydown", (event) => {
  // Safari ends a composition before the Enter that confirms it, and marks that key only by its code.
  const composing = event.isComposing || event.keyCode === 229;
  if (event.key !== "Enter" || event.shiftKey || composing) return;
  event.preventDefault();
  submit();
});
input.addEventListener("input", fitInput);
byId("new").addEventListener("click", () => replaceTurns([]));
byId("restore").addEventListener("click", () => replaceTurns(cleared));
// Leaving breaks the connection, which is no fault of the server's.
addEventListener("beforeunload", () => running?.controller.abort());
// A phone may drop a hidden tab with no later event.
document.addEventListener("visibilitychange", keep);
addEventListener("pagehide", keep);
onChoice(drawControls);
inEachLanguage(drawTurns);
setDraft(load("draft", ""));
