// The API key, and the dialog that asks for it.

import { byId } from "./dom.js";
import { load, save } from "./saved.js";
import { t } from "./strings.js";

let key = load("key", "");
let asking = null;

// Calls `send(headers)` until what it returns has a status other than 401, and asks for the key in between.
export async function withKey(send) {
  for (;;) {
    const tried = key;
    // A header's value is a string of bytes.
    const bytes = String.fromCharCode(...new TextEncoder().encode(tried));
    const response = await send(tried ? { Authorization: `Bearer ${bytes}` } : {});
    if (response.status !== 401) return response;
    if (tried === key) await (asking ??= askForKey());
  }
}

async function askForKey() {
  const dialog = byId("key-dialog");
  byId("key-wrong").textContent = key ? t("keyWrong") : "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  key = byId("key").value.trim();
  byId("key").value = "";
  save("key", key);
  asking = null;
}
