// Messages to the page's other tabs.

import { SCOPE } from "./storage.js";

const channel = new BroadcastChannel(SCOPE);

export const tellTabs = (topic, content) => channel.postMessage({ topic, content });

export function onTabMessage(topic, listener) {
  channel.addEventListener("message", ({ data }) => data.topic === topic && listener(data.content));
}
