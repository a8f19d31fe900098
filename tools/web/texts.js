// The texts of uploaded files, each fetched once. They are held as UTF-8, since the server counts bytes.

import { fileDocuments } from "./api.js";

const fetched = new Map();

export const utf8 = (text) => new TextEncoder().encode(text);

// A file's documents, as {fileId, index, name, bytes, pages}. `pages` has the {byte, page} where each starts.
export function documentsOf(fileId) {
  if (!fetched.has(fileId)) {
    const documents = fileDocuments(fileId).then((list) =>
      list.map(({ name, text, landmarks }, index) => ({
        fileId,
        index,
        name,
        bytes: utf8(text),
        pages: landmarks.filter(({ page }, i) => page != null && page !== landmarks[i - 1]?.page),
      })),
    );
    documents.catch(() => forgetText(fileId));
    fetched.set(fileId, documents);
  }
  return fetched.get(fileId);
}

export const forgetText = (fileId) => fetched.delete(fileId);

export const pageAt = (doc, byte) => doc.pages.findLast((start) => start.byte <= byte)?.page;

export const isFrom = (source, doc) => source.file_id === doc.fileId && source.document === doc.index;
