// The pane that shows a document's text, with its pages and an answer's sources marked.

import { fileContent } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { formatPages, inEachLanguage, t } from "./strings.js";
import { documentsOf, isFrom, pageAt, utf8 } from "./texts.js";

// The browser lays out only the blocks in view, yet its own search finds text in all of them.
const BLOCK_BYTES = 8192;
const BYTES_A_LINE = 70; // For the height of a block that has not been laid out.
const TARGET_MARGIN = 160; // Pixels of text above the place where the view opens.
const NEWLINE = 10;
const SPACE = 32;

const pane = byId("viewer");
const body = byId("text");
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
let place = null; // What was last asked for.
let shown = null; // The document.
let openedAt = 0; // Its scrollTop.
let opener = null;

// Opens a file's document `index` at the `quote` of `source`, which is one of `sources`, or else at `byte`.
export async function openFile({ fileId, name, index = 0, source, byte = 0, sources = [] }) {
  const mine = begin({ fileId, name, sources });
  try {
    const documents = await documentsOf(fileId);
    const image = documents.length === 0 && (await fileContent(fileId));
    if (place !== mine) return;
    byId("members").hidden = documents.length < 2;
    if (image) return showImage(image, name);
    const members = documents.map((doc) => el("option", {}, doc.name));
    fill(byId("members"), members).selectedIndex = index;
    const doc = documents[index];
    show(doc, byte, source, sources.filter((each) => isFrom(each, doc)));
  } catch (error) {
    if (place === mine) fill(body, el("p", { class: "note error", role: "alert" }, error.message));
  }
}

// For a passage that is from no file.
export function openText(name, text) {
  begin({ name });
  show({ name, bytes: utf8(text), pages: [] }, 0, null, []);
}

export function closeViewer() {
  if (pane.hidden) return;
  const focused = pane.contains(document.activeElement);
  pane.hidden = true;
  place = shown = null;
  fill(body);
  if (focused) (opener?.isConnected ? opener : byId("question")).focus();
}

export function closeIfShowing(fileId) {
  if (place?.fileId === fileId) closeViewer();
}

function begin(next) {
  const within = pane.contains(document.activeElement);
  if (!within) opener = document.activeElement;
  shown = null;
  byId("viewer-title").textContent = next.name;
  byId("pager").hidden = true;
  byId("members").hidden ||= !within;
  fill(body, el("p", { class: "faint" }, t("loading")));
  pane.hidden = false;
  if (!within) body.focus();
  return (place = next);
}

function showImage(blob, name) {
  const src = URL.createObjectURL(blob);
  fill(body, el("img", { src, alt: name, onload: () => URL.revokeObjectURL(src) }));
}

function show(doc, byte, source, sources) {
  shown = doc;
  byId("viewer-title").textContent = doc.name;
  byId("pager").hidden = doc.pages.length === 0;
  byId("page").max = doc.pages.at(-1)?.page ?? 1;
  byId("pages").textContent = `/ ${byId("page").max}`;

  const byteOf = (each, index) => each.byte + utf8(each.text.slice(0, index)).length;
  const target = source ? byteOf(source, source.quote.start) : characterStart(doc.bytes, byte);
  const cuts = [...doc.pages, { byte: target, target: true }];
  const mark = (kind, each, { start, end }) =>
    cuts.push({ byte: byteOf(each, start), kind, step: 1 }, { byte: byteOf(each, end), kind, step: -1 });
  for (const each of sources) mark(each === source ? "current" : "other", each, { start: 0, end: Infinity });
  if (source) mark("quote", source, source.quote);
  fill(body, layOut(doc, cuts.sort((a, b) => a.byte - b.byte)));
  reveal(body.querySelector(".target"));
  byId("page").value = pageAt(doc, target) ?? 1;
  openedAt = body.scrollTop;
}

// The blocks that will be in view are laid out first, since their heights are only guessed until then.
function reveal(element) {
  if (!element) return;
  const block = element.parentElement;
  for (const near of [block.previousSibling, block, block.nextSibling]) near?.classList.add("laid-out");
  element.scrollIntoView();
}

function characterStart(bytes, at) {
  while ((bytes[at] & 0xc0) === 0x80) at--;
  return at;
}

// A block ends with a line if it can, and else with a word.
function blockEnd(bytes, start) {
  if (start + BLOCK_BYTES >= bytes.length) return bytes.length;
  const most = bytes.subarray(start, start + BLOCK_BYTES);
  const length = most.lastIndexOf(NEWLINE) + 1 || most.lastIndexOf(SPACE) + 1 || BLOCK_BYTES;
  return characterStart(bytes, start + length);
}

// `cuts` are in order. At each, a page starts, a source starts or ends, or the view is to open.
function layOut(doc, cuts) {
  const blocks = [];
  const depth = { other: 0, current: 0, quote: 0 };
  let [at, next, page] = [0, 0, null];
  while (at < doc.bytes.length) {
    const end = blockEnd(doc.bytes, at);
    const block = el("div", { class: "block", dir: "auto" });
    block.style.containIntrinsicBlockSize = `auto ${Math.ceil((end - at) / BYTES_A_LINE) * 1.6}em`;
    while (at < end) {
      let target = false;
      for (; cuts[next]?.byte <= at; next++) {
        const cut = cuts[next];
        target ||= cut.target;
        if (cut.kind) depth[cut.kind] += cut.step;
        if (cut.page == null) continue;
        page = cut.page;
        block.append(el("div", { class: "page-mark", "data-page": page }, formatPages(doc.name, page)));
      }
      const stop = Math.min(end, cuts[next]?.byte ?? end);
      const text = decoder.decode(doc.bytes.subarray(at, stop));
      const kinds = Object.keys(depth).filter((kind) => depth[kind] > 0);
      const piece = el(kinds.length > 0 ? "mark" : "span", { "data-page": page }, text);
      piece.classList.add(...kinds);
      if (target) {
        piece.classList.add("target");
        piece.style.scrollMarginTop = `${TARGET_MARGIN}px`;
      }
      block.append(piece);
      at = stop;
    }
    blocks.push(block);
  }
  return blocks;
}

// Once the reader scrolls, the page number follows the line at the height where a passage opens.
function followPage() {
  if (!shown?.pages.length || document.activeElement === byId("page")) return;
  if (body.scrollTop === openedAt) return;
  openedAt = null;
  const line = body.getBoundingClientRect().top + Math.min(body.scrollTop, TARGET_MARGIN) + 8;
  const reaches = (element) => element.getBoundingClientRect().bottom > line;
  const block = [...body.children].find(reaches);
  const page = [...(block?.children ?? [])].find(reaches)?.dataset.page;
  if (page) byId("page").value = page;
}

function goToPage() {
  const marks = [...body.querySelectorAll(".page-mark")];
  const wanted = byId("page").valueAsNumber;
  if (Number.isNaN(wanted)) return;
  reveal(marks.find((mark) => Number(mark.dataset.page) >= wanted) ?? marks.at(-1));
}

body.addEventListener("scroll", followPage);
byId("page").addEventListener("change", goToPage);
byId("members").addEventListener("change", ({ target }) => {
  openFile({ ...place, index: target.selectedIndex });
});
byId("close").addEventListener("click", closeViewer);
inEachLanguage(() => {
  for (const mark of body.querySelectorAll(".page-mark"))
    mark.textContent = formatPages(shown.name, mark.dataset.page);
});
