// The list of the passages behind an answer, under their map.

import { el } from "./dom.js";
import { evidenceMap } from "./map.js";
import { formatPages, t } from "./strings.js";
import { openFile, openText } from "./viewer.js";

const SHOWN = 3;
const EXCERPT_LENGTH = 320; // More than two lines hold.

const wordSplitter = new Intl.Segmenter(undefined, { granularity: "word" });
const sentenceSplitter = new Intl.Segmenter(undefined, { granularity: "sentence" });

function wordsOf(text) {
  const words = new Set();
  for (const { segment, isWordLike } of wordSplitter.segment(text.toLowerCase()))
    if (isWordLike) words.add(segment);
  return words;
}

// The {start, end} of the sentence that shares most with `wanted`. A word's length stands in for its rarity.
function bestSentence(passage, wanted) {
  // A line that goes on in lower case was only wrapped.
  const text = passage.replace(/\n(?= *\p{Ll})/gu, " ");
  let best = { start: 0, end: 0, score: 0 };
  for (const { segment, index } of sentenceSplitter.segment(text)) {
    let score = 0;
    for (const word of wordsOf(segment)) if (wanted.has(word)) score += word.length ** 2;
    if (score > best.score) best = { start: index, end: index + segment.trimEnd().length, score };
  }
  return best;
}

const excerptOf = ({ text, quote: { start } }) =>
  (start > 0 ? "… " : "") + text.slice(start, start + EXCERPT_LENGTH);

function placeOf({ file, page, last_page, line, last_line, text }) {
  if (page != null) return formatPages(file, page, last_page);
  return text ? t("atLines", line, last_line) : "";
}

export function sourcesView(turn) {
  const { coverage, files, heat } = turn;
  const wanted = wordsOf(`${turn.question} ${turn.answer}`);
  const sources = turn.sources.map((source) => ({ ...source, quote: bestSentence(source.text, wanted) }));
  const item = (source, rank) => {
    const { file_id: fileId, document: index, text } = source;
    const name = source.file ?? t("thisChat");
    const used = source.used && !coverage;
    const onclick = () =>
      fileId ? openFile({ fileId, name, index, source, sources }) : openText(name, text);
    const heading = el(
      "span",
      { class: "heading" },
      el("bdi", {}, name),
      el("span", { class: "faint" }, placeOf(source)),
      used && el("span", { class: "tag" }, t("used")),
    );
    const button = el(
      "button",
      { class: "source", onclick },
      el("span", { class: source.used ? "pin used" : "pin" }, `${rank + 1}`),
      heading,
      el("span", { class: "excerpt", dir: "auto" }, excerptOf(source)),
    );
    return el("li", {}, button);
  };

  const items = sources.map(item);
  const shown = coverage ? SHOWN : Math.max(SHOWN, sources.findLastIndex((source) => source.used) + 1);
  const rest = items.splice(shown);
  return el(
    "div",
    { class: "sources" },
    el("h3", {}, t("sources")),
    sources.some((source) => source.document != null) && evidenceMap(files, heat, sources),
    el("ol", {}, items),
    rest.length > 0 &&
      el("details", {}, el("summary", {}, t("more", rest.length)), el("ol", { start: shown + 1 }, rest)),
  );
}
