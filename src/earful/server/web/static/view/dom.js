// Small tools for the views. Whatever comes from a user or the server is set as text, never as HTML.

export const byId = (id) => document.getElementById(id);
export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

export function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// Sets only what differs. Setting the same text again would lose a selection, and be read aloud.
export function set(target, properties) {
  const node = typeof target === "string" ? byId(target) : target;
  for (const [name, value] of Object.entries(properties)) {
    if (node[name] !== value) node[name] = value;
  }
}

// Gives an audio or video element this blob to play, or nothing.
export function load(player, blob) {
  URL.revokeObjectURL(player.src);
  if (blob) player.src = URL.createObjectURL(blob);
  else player.removeAttribute("src");
  player.load();
}

// Makes a test of whether its arguments differ from those of the call before.
export function changeDetector() {
  let before;
  return (...values) => {
    const differs = !before || values.some((value, index) => value !== before[index]);
    before = values;
    return differs;
  };
}

for (const button of document.querySelectorAll("[data-closes]")) {
  button.onclick = () => button.closest("dialog").close();
}
