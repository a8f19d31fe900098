// The conversation: asking, streaming, stopping and keeping it.

import { streamChat } from "./api.js";
import { announce, byId, fill, showTrouble } from "./dom.js";
import { chosenFiles, isReady, onChoice, uploaded } from "./files.js";
import { load, save } from "./saved.js";
import { inEachLanguage, t } from "./strings.js";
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

// The files go with the first message, so that a follow-up's prompt starts as the last one did.
function messagesFor(turn) {
  const past = turns.filter((each) => each !== turn && each.answer && !each.error);
  const messages = past.flatMap(({ question, answer }) => [
    { role: "user", content: question },
    { role: "assistant", content: answer },
  ]);
  messages.push({ role: "user", content: turn.question });
  if (turn.files.length > 0) {
    const parts = turn.files.map(({ id }) => ({ type: "file", file: { file_id: id } }));
    messages[0].content = [...parts, { type: "text", text: messages[0].content }];
  }
  return messages;
}

// Makes a change, and stays at the end of the conversation if the reader was there.
function following(change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

async function ask({ question, whole }) {
  const files = chosenFiles();
  const turn = { question, whole, files: [], reasoning: "", answer: "" };
  const view = new TurnView(turn);
  const controller = new AbortController();
  const started = performance.now();
  const showProgress = () => {
    const seconds = Math.floor((performance.now() - started) / 1000);
    const status = t(files.every(isReady) ? "working" : "waitingForFiles");
    following(() => view.showProgress(seconds < 2 ? status : `${status} · ${t("seconds", seconds)}`));
  };
  running = { turn, view, controller };
  turns.push(turn);
  byId("turns").append(view.element);
  drawControls();
  showProgress();
  scroller.scrollTop = scroller.scrollHeight;
  const clock = setInterval(showProgress, 1000);
  const stopWatching = watchTiersClosely();

  try {
    turn.files = await uploaded(files, controller.signal);
    // Unless it is told, the server decides whether a question needs the whole text.
    const fields = { messages: messagesFor(turn), whole: (whole && files.length > 0) || undefined };
    for await (const chunk of streamChat(fields, controller.signal)) {
      const { delta, finish_reason: finish } = chunk.choices[0];
      turn.reasoning += delta.reasoning_content ?? "";
      turn.answer += delta.content ?? "";
      const { sources, heat, doubtful, coverage } = chunk;
      if (finish) Object.assign(turn, { finish, sources, heat, doubtful, coverage });
      showProgress();
    }
  } catch (error) {
    if (!controller.signal.aborted) turn.error = error.message;
  }

  clearInterval(clock);
  stopWatching();
  running = null;
  following(() => view.showResult(askAgain));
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
// A phone may drop a hidden tab with no later event.
document.addEventListener("visibilitychange", keep);
addEventListener("pagehide", keep);
onChoice(drawControls);
inEachLanguage(drawTurns);
setDraft(load("draft", ""));
