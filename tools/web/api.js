// The server's routes. Each function throws an Error whose message is fit to show, or an AbortError.
// URLs are relative, so that the page works under a proxy's path.

import { withKey } from "./key.js";
import { t } from "./strings.js";

function refusal(status, body) {
  let message;
  try {
    message = JSON.parse(body).error.message;
  } catch {
    // It came from a proxy.
  }
  return new Error(message ?? t("refused", status));
}

async function request(url, options = {}) {
  const send = (headers) =>
    fetch(url, { ...options, headers: { ...options.headers, ...headers }, cache: "no-store" });
  const response = await withKey(send).catch((error) => {
    throw options.signal?.aborted ? error : new Error(t("unreachable"));
  });
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

const json = async (url) => (await request(url)).json();
const fileUrl = (id) => `v1/files/${encodeURIComponent(id)}`;

export const modelName = async () => (await json("v1/models")).data[0].id;
export const metrics = async () => (await request("metrics")).text();
export const deleteFile = (id) => request(fileUrl(id), { method: "DELETE" });
export const fileDocuments = async (id) => (await json(`${fileUrl(id)}/text`)).documents;
export const fileContent = async (id) => (await request(`${fileUrl(id)}/content`)).blob();

// The newest first.
export async function listFiles(query = "") {
  const { data, has_more: more, last_id: last } = await json(`v1/files${query}`);
  return more ? data.concat(await listFiles(`?after=${encodeURIComponent(last)}`)) : data;
}

// fetch() does not tell how much of a body has been sent.
export async function uploadFile(file, onProgress, signal) {
  const form = new FormData();
  form.append("purpose", "user_data");
  form.append("file", file);
  const send = (headers) =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const xhr = new XMLHttpRequest();
      xhr.open("POST", "v1/files");
      for (const [name, value] of Object.entries(headers)) xhr.setRequestHeader(name, value);
      xhr.upload.onprogress = (event) => onProgress(event.loaded / event.total);
      xhr.onload = () => resolve(xhr);
      xhr.onerror = () => reject(new Error(t("uploadFailed")));
      xhr.onabort = () => reject(signal.reason);
      signal.addEventListener("abort", () => xhr.abort());
      xhr.send(form);
    });
  const { status, responseText } = await withKey(send);
  if (status !== 200) throw refusal(status, responseText);
  return JSON.parse(responseText);
}

// Yields the chunks of a streamed chat completion.
export async function* streamChat(fields, signal) {
  const response = await request("v1/chat/completions", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...fields, stream: true }),
    signal,
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    signal.throwIfAborted();
    if (done) throw new Error(t("brokeOff"));
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) {
      if (!line.startsWith("data: ")) continue;
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}
