// Builds elements. A string that is given as a child becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

// Attributes and children that are false, null or undefined are left out. An "on…" is a listener.
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat()) if (child !== false && child != null) element.append(child);
  return element;
}

// Tells screen readers of something that has happened away from the focus.
export function announce(text) {
  byId("announcer").textContent = text;
}

const troubles = {};

// A fault of the whole page. It stays until the same `cause` gives an empty text.
export function showTrouble(cause, text) {
  if (troubles[cause] === text) return;
  troubles[cause] = text;
  byId("trouble").textContent = Object.values(troubles).filter(Boolean).join("\n");
}
