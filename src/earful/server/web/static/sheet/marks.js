// Paints doubtful words, a search's matches and the word being heard, on the paragraphs in view.

import { onChange } from "../state/changes.js";
import { desk, matchesIn, shownParagraphs } from "../state/desk.js";
import { doubtsIn } from "../text/places.js";
import { byId } from "../view/dom.js";
import { rangeOf } from "./text.js";

const rows = byId("text").children;
let isDue = false;

// The first paragraph that ends below this height in the window.
function indexAt(y) {
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (rows[middle].getBoundingClientRect().bottom < y) low = middle + 1;
    else high = middle;
  }
  return low;
}

function paint() {
  isDue = false;
  const paragraphs = shownParagraphs();
  const first = indexAt(-innerHeight);
  const near = paragraphs.slice(first, indexAt(2 * innerHeight) + 1);
  const placesNear = (rangesIn) =>
    near.flatMap((each, n) =>
      rangesIn(each).map(({ from, to }) => ({ index: first + n, from, to })),
    );
  // Later ones are painted over earlier ones.
  const marks = {
    doubtful: placesNear(doubtsIn),
    match: placesNear(matchesIn),
    found: [desk.found],
    playing: [desk.playing],
  };
  Object.entries(marks).forEach(([name, places], priority) => {
    const highlight = Object.assign(new Highlight(), { priority });
    for (const place of places) {
      if (place?.to && rows[place.index]) highlight.add(new StaticRange(rangeOf(place)));
    }
    CSS.highlights.set(name, highlight);
  });
}

function paintSoon() {
  if (isDue || !CSS.highlights) return;
  isDue = true;
  requestAnimationFrame(paint);
}

onChange(paintSoon);
for (const name of ["scroll", "resize"]) addEventListener(name, paintSoon);
byId("text").addEventListener("focusout", paintSoon);
