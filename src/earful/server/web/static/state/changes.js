// Tells whoever depends on the page's state that some of it has changed.

const listeners = [];
let isDue = false;

export function onChange(listener) {
  listeners.push(listener);
}

// The listeners run once for all the changes that one piece of code makes.
export function changed() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    for (const listener of listeners) listener();
  });
}
