// Starts the page, and looks after its frame: the header, the language and the panes.

import { modelName } from "./api.js";
import "./chat.js";
import { byId, showTrouble } from "./dom.js";
import { chosenFiles, onChoice, onNews, refreshFiles } from "./files.js";
import { acceptFiles } from "./intake.js";
import { inEachLanguage, isChinese, switchLanguage, t } from "./strings.js";
import { refreshTiers } from "./tiers.js";
import { closeViewer } from "./viewer.js";

const TRANSLATED = { text: "textContent", label: "ariaLabel", hint: "placeholder" };

// In a narrow window the files are a drawer, which this button opens.
const toggle = byId("show-files");

function showFiles(open) {
  if (!open && byId("sidebar").contains(document.activeElement)) toggle.focus();
  toggle.setAttribute("aria-expanded", open);
}

function labelToggle() {
  const count = chosenFiles().length;
  toggle.textContent = count > 0 ? `${t("files")} ${count}` : t("files");
}

inEachLanguage(() => {
  document.documentElement.lang = isChinese() ? "zh-CN" : "en";
  for (const [name, property] of Object.entries(TRANSLATED)) {
    for (const element of document.querySelectorAll(`[data-${name}]`))
      element[property] = t(element.dataset[name]);
  }
  byId("language").textContent = isChinese() ? "English" : "中文";
  byId("language").lang = isChinese() ? "en" : "zh-CN";
  labelToggle();
});
onChoice(labelToggle);
onNews(() => showFiles(true));
acceptFiles();

byId("language").addEventListener("click", switchLanguage);
toggle.addEventListener("click", () => {
  const drawn = byId("sidebar").offsetWidth > 0;
  if (!drawn) closeViewer();
  showFiles(!drawn);
});
byId("question").addEventListener("input", () => showFiles(false));
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.isComposing || byId("key-dialog").open) return;
  byId("viewer").hidden ? showFiles(false) : closeViewer();
});
// Another tab may have added or deleted files.
document.addEventListener("visibilitychange", () => document.hidden || refreshFiles());

byId("question").focus();
refreshFiles();
refreshTiers();
modelName().then(
  (name) => (byId("model").textContent = name),
  (error) => showTrouble("server", error.message),
);
