// The ways in which files arrive: picked, dropped or pasted.

import { byId } from "./dom.js";
import { addFile, refuseFile } from "./files.js";
import { t } from "./strings.js";

export function acceptFiles() {
  const picker = byId("picker");
  for (const id of ["add", "add-first"]) byId(id).addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    for (const file of picker.files) addFile(file);
    picker.value = "";
  });

  const take = (event, transfer) => {
    event.preventDefault();
    for (const item of transfer.items) {
      const file = item.getAsFile();
      if (file && item.webkitGetAsEntry()?.isDirectory) refuseFile(file.name, t("folder"));
      else if (file) addFile(file);
    }
  };

  addEventListener("paste", (event) => {
    const has = (type) => event.clipboardData.types.includes(type);
    // Word and Excel put a picture of copied text beside the text.
    if (has("Files") && !(has("text/plain") && has("text/html"))) take(event, event.clipboardData);
  });

  // The cover takes all later events of a drag, so it is left only when the window is.
  const cover = byId("dropping");
  addEventListener("dragenter", (event) => {
    if (event.dataTransfer.types.includes("Files")) cover.hidden = false;
  });
  cover.addEventListener("dragleave", () => (cover.hidden = true));
  addEventListener("dragover", (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
  addEventListener("drop", (event) => {
    cover.hidden = true;
    if (event.dataTransfer.types.includes("Files")) take(event, event.dataTransfer);
  });
}
