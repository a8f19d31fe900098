// How full the tiers of the KV cache are. Asking for that also shows whether the server is there.

import { metrics } from "./api.js";
import { byId, el, fill, showTrouble } from "./dom.js";
import { formatBytes, inEachLanguage, t } from "./strings.js";

const BUSY_MILLISECONDS = 500;
const IDLE_MILLISECONDS = 5000;

let latest = null;
let peaks = {}; // The most that was seen of each tier since the last question. An idle server holds no KV.
let busy = false;
let timer;

// The tiers change while an answer is made. Call the result when it is done.
export function watchTiersClosely() {
  const watch = (closely) => {
    busy = closely;
    refreshTiers();
  };
  peaks = {};
  watch(true);
  return () => watch(false);
}

export async function refreshTiers() {
  try {
    if (!document.hidden) latest = await metrics();
    showTrouble("server", "");
    draw();
  } catch (error) {
    showTrouble("server", error.message);
  }
  clearTimeout(timer);
  timer = setTimeout(refreshTiers, busy ? BUSY_MILLISECONDS : IDLE_MILLISECONDS);
}

function draw() {
  if (latest === null) return;
  const rows = ["gpu", "ram", "disk"].map((tier) => {
    const [used, capacity] = ["used", "capacity"].map((name) =>
      Number(latest.match(`\nlongreach_tier_${name}_bytes\\{tier="${tier}"\\} (\\S+)`)?.[1] ?? 0),
    );
    const peak = (peaks[tier] = Math.max(used, peaks[tier] ?? 0));
    const text = capacity > 0 ? `${formatBytes(used)} / ${formatBytes(capacity)}` : t("unused");
    const meter = el("div", { role: "meter", "aria-label": t(tier), "aria-valuetext": text });
    meter.ariaValueNow = (100 * used) / capacity;
    meter.style.setProperty("--full", `${meter.ariaValueNow}%`);
    meter.style.setProperty("--peak", `${(100 * peak) / capacity}%`);
    return el(
      "div",
      { class: "tier" },
      el("span", {}, t(tier)),
      peak > used && el("span", { class: "peak faint" }, t("peak", formatBytes(peak))),
      el("span", { class: "faint" }, text),
      capacity > 0 && meter,
    );
  });
  fill(byId("tiers"), rows);
}

inEachLanguage(draw);
