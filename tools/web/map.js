// A strip for the texts that were asked, end to end: bars for the heat, and a numbered pin for each source.

import { el, fill } from "./dom.js";
import { formatPages, t } from "./strings.js";
import { documentsOf, isFrom, pageAt } from "./texts.js";
import { openFile } from "./viewer.js";

const CELLS = 64; // Where there is no heat to say how many.
const PIN_SHARE = 0.06; // Of the strip, on a phone.
const NAMED_SHARE = 0.12; // A document with less of the strip has no room for its name.

// The strip has its size at once, and is drawn when the texts have come. It goes if one has been deleted.
export function evidenceMap(files, heat, sources) {
  const map = el("div", { class: "map" });
  Promise.all(files.map(({ id }) => documentsOf(id))).then(
    (documents) => draw(map, documents.flat(), heat?.length ? heat : Array(CELLS).fill(0), sources),
    () => map.remove(),
  );
  return map;
}

const percent = (share) => `${100 * share}%`;

function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

function draw(map, documents, heat, sources) {
  let total = 0;
  const spans = documents.map((doc) => ({ doc, start: total, end: (total += doc.bytes.length) }));
  if (total === 0) return map.remove();
  const cellOf = (byte) => Math.floor((byte * heat.length) / total);
  const open = ({ fileId, name, index }, where) => openFile({ fileId, name, index, sources, ...where });

  const pins = sources.flatMap((source, rank) => {
    const span = spans.find(({ doc }) => isFrom(source, doc));
    return span ? [{ source, rank, doc: span.doc, at: span.start + source.byte }] : [];
  });

  const cells = heat.map((value, cell) => {
    const pin = pins.find(({ at }) => cellOf(at) === cell);
    const at = pin?.at ?? Math.floor((cell * total) / heat.length);
    const { doc, start } = spans.find(({ end }) => at < end);
    const page = pageAt(doc, at - start);
    const label = [
      doc.name,
      page ? formatPages(doc.name, page) : `${Math.round((100 * (at - start)) / doc.bytes.length)}%`,
      value > 0 && t("match", Math.round(100 * value)),
    ].filter(Boolean);
    const onclick = () => open(doc, pin ? { source: pin.source } : { byte: at - start });
    const button = el("button", { title: label.join(" · "), tabindex: -1, onclick });
    button.classList.toggle("warm", value > 0);
    button.style.setProperty("--heat", Math.sqrt(value));
    return button;
  });
  cells[heat.indexOf(Math.max(...heat))].tabIndex = 0;

  // Pins repeat the list of sources, so they are for the pointer alone. One that is too near a better one to
  // show its number is a dot.
  const numbered = [];
  const pinOf = ({ source, rank, doc, at }) => {
    const share = (cellOf(at) + 0.5) / heat.length;
    const hasRoom = numbered.every((other) => Math.abs(other - share) > PIN_SHARE);
    if (hasRoom) numbered.push(share);
    const attributes = { class: source.used ? "pin used" : "pin", onclick: () => open(doc, { source }) };
    return styled(el("span", attributes, hasRoom && `${rank + 1}`), { left: percent(share) });
  };
  const nameOf = ({ doc, start, end }) => {
    const share = (end - start) / total;
    const name = el("span", {}, share >= NAMED_SHARE && el("bdi", {}, doc.name));
    return styled(name, { left: percent(start / total), width: percent(share) });
  };
  fill(
    map,
    el("div", { class: "pins", "aria-hidden": "true" }, pins.map(pinOf)),
    el("div", { class: "cells", role: "toolbar", "aria-label": t("map"), onkeydown: moveFocus }, cells),
    el("div", { class: "names", "aria-hidden": "true" }, spans.map(nameOf)),
  );
}

// The strip is one stop for Tab, and the arrows move within it.
function moveFocus(event) {
  const { target, currentTarget: strip } = event;
  const next = {
    ArrowLeft: target.previousElementSibling,
    ArrowRight: target.nextElementSibling,
    Home: strip.firstElementChild,
    End: strip.lastElementChild,
  }[event.key];
  if (!next) return;
  event.preventDefault();
  for (const cell of strip.children) cell.tabIndex = cell === next ? 0 : -1;
  next.focus();
}
