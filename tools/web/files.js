// The list of files: uploading, following their reading, choosing and deleting.

import { deleteFile, listFiles, uploadFile } from "./api.js";
import { announce, byId, el, fill } from "./dom.js";
import { load, save } from "./saved.js";
import { formatBytes, inEachLanguage, t } from "./strings.js";
import { forgetText } from "./texts.js";
import { closeIfShowing, openFile } from "./viewer.js";

const POLL_MILLISECONDS = 500;
const RETRY_MILLISECONDS = 3000;

// The server's file objects, each with `chosen` and its `row`. One that is not yet uploaded has no `id`.
const files = new Set();
const listeners = { choice: [], news: [] };
let uploads = Promise.resolve(); // They go one at a time.
let edits = 0; // A list that was asked for before an upload or a deletion is out of date.
let timer;
let merged = false; // Until the first list has come, the saved choice is of files that are not here yet.

export const isReady = (file) => file.status === "processed";
export const chosenFiles = () => [...files].filter((file) => file.chosen && file.status !== "error");
export const onChoice = (listener) => listeners.choice.push(listener);
// For when the list should be seen: a file has been added, or has an error or a warning.
export const onNews = (listener) => listeners.news.push(listener);
const tell = (kind) => listeners[kind].forEach((listener) => listener());

// Waits until the server has these files.
export async function uploaded(wanted, signal) {
  const aborted = new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  await Promise.race([Promise.all(wanted.map((file) => file.upload)), aborted]);
  const lost = wanted.find((file) => !file.id);
  if (lost) throw new Error(t("fileLost", lost.filename));
}

export function addFile(blob) {
  const controller = new AbortController();
  const file = insert({ filename: blob.name, stage: "waiting", chosen: true, controller });
  file.upload = uploads = uploads.then(async () => {
    try {
      const onProgress = (progress) => update(file, { stage: "uploading", progress });
      const stored = await uploadFile(blob, onProgress, controller.signal);
      // A list may have had it first.
      for (const twin of files) if (twin.id === stored.id) discard(twin);
      update(file, stored);
      edits++;
      refreshFiles();
    } catch (error) {
      if (!controller.signal.aborted) update(file, { status: "error", status_details: error.message });
    }
    choiceChanged();
  });
  choiceChanged();
  tell("news");
}

export function refuseFile(filename, reason) {
  update(insert({ filename }), { status: "error", status_details: reason });
}

export async function refreshFiles() {
  const before = edits;
  const listed = await listFiles().catch(() => null); // The tiers say when the server is away.
  clearTimeout(timer);
  if (listed && before === edits) merge(listed);
  if (!listed || before !== edits || listed.some((file) => file.status === "uploaded"))
    timer = setTimeout(refreshFiles, listed ? POLL_MILLISECONDS : RETRY_MILLISECONDS);
}

function merge(listed) {
  const unlisted = new Map([...files].filter((file) => file.id).map((file) => [file.id, file]));
  const chosen = new Set(load("chosen", []));
  for (const fields of listed.toReversed()) {
    const known = unlisted.get(fields.id);
    unlisted.delete(fields.id);
    if (!known) insert({ ...fields, chosen: chosen.has(fields.id) });
    else if (known.status === "uploaded") update(known, fields);
  }
  for (const file of unlisted.values()) discard(file);
  merged = true;
  choiceChanged();
}

function choiceChanged() {
  if (merged) save("chosen", chosenFiles().flatMap((file) => file.id ?? []));
  tell("choice");
}

function insert(file) {
  const onchange = ({ target }) => {
    file.chosen = target.checked;
    choiceChanged();
  };
  const onclick = () => openFile({ fileId: file.id, name: file.filename });
  file.row = el(
    "li",
    {},
    el("input", { type: "checkbox", onchange }),
    el("button", { class: "name", dir: "auto", onclick }, file.filename),
    el("button", { class: "quiet icon", onclick: () => remove(file) }, "×"),
    el("div", { class: "state" }),
  );
  files.add(file);
  byId("files").prepend(file.row);
  draw(file);
  return file;
}

function update(file, fields) {
  Object.assign(file, fields);
  draw(file);
  if (isReady(file)) announce([t("fileReady", file.filename), ...file.warnings].join(" "));
  if (file.status === "error") announce(`${file.filename}: ${file.status_details}`);
  if (file.status === "error" || file.warnings?.length) tell("news");
}

function discard(file) {
  if (file.row.contains(document.activeElement)) byId("add").focus();
  files.delete(file);
  file.row.remove();
  if (!file.id) return;
  forgetText(file.id);
  closeIfShowing(file.id);
}

async function remove(file) {
  if (file.id) {
    if (file.status !== "error" && !confirm(t("confirmRemove", file.filename))) return;
    try {
      await deleteFile(file.id);
    } catch (error) {
      file.row.lastChild.append(el("p", { class: "note error", role: "alert" }, error.message));
      return refreshFiles();
    }
  }
  file.controller?.abort();
  edits++;
  discard(file);
  choiceChanged();
}

function stateOf(file) {
  const { status, stage, progress, pages, tokens } = file;
  if (status === "error") return el("p", { class: "note error" }, file.status_details);
  if (isReady(file)) {
    const size = pages ? t("pageCount", pages) : formatBytes(file.bytes);
    return el("p", { class: "faint" }, tokens > 0 ? `${size} · ${t("tokens", tokens)}` : size);
  }
  const label = t(stage ?? "waiting");
  return [
    el("p", { class: "faint" }, progress == null ? label : `${label} · ${Math.floor(100 * progress)}%`),
    el("progress", { value: progress, "aria-label": label }),
  ];
}

// The row's controls stay, and so does the focus.
function draw(file) {
  const [checkbox, name, cross, state] = file.row.children;
  checkbox.disabled = file.status === "error";
  checkbox.checked = file.chosen && !checkbox.disabled;
  checkbox.ariaLabel = t("include", file.filename);
  name.disabled = !isReady(file) && file.stage !== "indexing";
  cross.title = cross.ariaLabel = t("remove", file.filename);
  fill(state, stateOf(file), (file.warnings ?? []).map((text) => el("p", { class: "note warning" }, text)));
}

inEachLanguage(() => files.forEach(draw));
