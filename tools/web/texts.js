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

// The server gives a source that is an image only its place among its message's images. This adds its file.
export async function withImageFiles(sources, files) {
  if (!sources?.some((source) => source.image != null)) return sources;
  const documents = await Promise.all(files.map(({ id }) => documentsOf(id)));
  const images = files.filter((_, i) => documents[i].length === 0);
  return sources.map((source) => {
    const image = images.filter((file) => file.message === source.message)[source.image];
    return image ? { ...source, file_id: image.id, file: image.filename } : source;
  });
}

export const forgetText = (fileId) => fetched.delete(fileId);

export const pageAt = (doc, byte) => doc.pages.findLast((start) => start.byte <= byte)?.page;

export const isFrom = (source, doc) => source.file_id === doc.fileId && source.document === doc.index;
