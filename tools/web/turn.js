// Shows one question and its answer.

import { announce, el, fill } from "./dom.js";
import { sourcesView } from "./sources.js";
import { t } from "./strings.js";

// What a reader should know of a finished turn, as [kind, text].
export function remarksOn({ answer, finish, error, doubtful, coverage }) {
  return [
    error && ["error", error],
    !error && !finish && ["plain", t("stopped")],
    finish === "stop" && !answer.trim() && ["plain", t("empty")],
    finish === "length" && ["warning", t("cut")],
    finish === "repetition" && ["warning", t("looped")],
    doubtful && ["warning", t("doubtful")],
    coverage && ["plain", t("coverage", coverage)],
    coverage?.cut > 0 && ["warning", t("notesCut", coverage.cut)],
  ].filter(Boolean);
}

export class TurnView {
  #turn;
  #thought = new Text();
  #answer = new Text();
  #summary = el("summary");
  #reasoning = el("details", { class: "reasoning" }, this.#summary, el("p", { dir: "auto" }, this.#thought));
  #footer = el("div");

  constructor(turn) {
    this.#turn = turn;
    this.element = el(
      "article",
      { class: "turn" },
      el("h2", { class: "question", dir: "auto" }, turn.question),
      this.#reasoning,
      el("p", { class: "answer", dir: "auto" }, this.#answer),
      this.#footer,
    );
  }

  get answerBottom() {
    return this.#footer.getBoundingClientRect().top;
  }

  // While the answer is made. `status` is shown until it begins.
  showProgress(status) {
    this.#catchUp();
    this.element.ariaBusy = "true";
    fill(this.#footer, !this.#turn.answer && el("p", { class: "status faint" }, status));
  }

  showResult(askAgain) {
    const turn = this.#turn;
    this.#catchUp();
    this.element.ariaBusy = null;
    // There is a clipboard only on localhost and over HTTPS.
    const canCopy = turn.answer !== "" && "clipboard" in navigator;
    const copy = async ({ target }) => {
      await navigator.clipboard.writeText(turn.answer);
      announce((target.textContent = t("copied")));
    };
    fill(
      this.#footer,
      remarksOn(turn).map(([kind, text]) => el("p", { class: `note ${kind}` }, text)),
      turn.sources?.length > 0 && sourcesView(turn),
      el(
        "p",
        { class: "actions" },
        canCopy && el("button", { class: "quiet", onclick: copy }, t("copy")),
        el("button", { class: "quiet again", onclick: askAgain }, t("again")),
      ),
    );
  }

  // Appending leaves a reader's selection as it is.
  #catchUp() {
    const { reasoning, answer } = this.#turn;
    this.#thought.appendData(reasoning.trimStart().slice(this.#thought.length));
    this.#answer.appendData(answer.trimStart().slice(this.#answer.length));
    this.#reasoning.hidden = this.#thought.length === 0;
    this.#summary.textContent = t("reasoning");
  }
}
