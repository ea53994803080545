// Lets one tab at a time work on a record. Another takes over if that one closes.
//
// Browsers have locks for this, but not over plain HTTP. There a tab asks the others, and goes ahead
// if none objects. No timer shows that a tab is alive, since those of a hidden tab hardly run.

import { SCOPE } from "../state/storage.js";
import { onTabMessage, tellTabs } from "../state/tabs.js";
import { sleep } from "./api.js";

const OBJECTION_MS = 3000;
const RANK = Math.random(); // of two tabs that ask at once, the lower goes first
const claims = new Map(); // for each record: "asking", "refused" or "held"

onTabMessage("may I", ({ id, rank }) => {
  const claim = claims.get(id);
  if (claim === "held" || (claim === "asking" && RANK < rank)) tellTabs("no", id);
  else if (claim) claims.set(id, "refused");
});
onTabMessage("no", (id) => claims.get(id) === "asking" && claims.set(id, "refused"));

// For a record that this tab has just made, and that no other can have yet.
export const claimNew = (id) => navigator.locks || claims.set(id, "held");

export async function inOneTab(id, signal, work) {
  if (navigator.locks) return await navigator.locks.request(`${SCOPE}${id}`, { signal }, work);
  try {
    while (claims.get(id) !== "held") {
      claims.set(id, "asking");
      tellTabs("may I", { id, rank: RANK });
      await sleep(OBJECTION_MS, signal);
      if (claims.get(id) === "asking") claims.set(id, "held");
    }
    return await work();
  } finally {
    claims.delete(id);
  }
}
