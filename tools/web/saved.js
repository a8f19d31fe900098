// What outlives a reload. It belongs to this tab, and ends with it.

// A proxy may have several servers under one origin.
const keyOf = (name) => `longreach:${location.pathname}:${name}`;

// Both throw if the browser blocks storage, and saving also does if it is full.
export function load(name, otherwise) {
  try {
    return JSON.parse(sessionStorage.getItem(keyOf(name))) ?? otherwise;
  } catch {
    return otherwise;
  }
}

// Returns whether it was saved.
export function save(name, value) {
  try {
    sessionStorage.setItem(keyOf(name), JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
