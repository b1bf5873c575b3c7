// What the browser keeps: a tab's round and unsaved work, which outlive a reload, and the labeller's name.

const tab = {
  /** The server reserves a round's transcripts for this id. */
  id: null,
  /** The latest round. `number` is when it began, in Unix seconds. */
  round: { number: null, hashes: [] },
  /** By hash. See drafts.js. */
  drafts: {},
  /** The labels that were given here, the latest last. See saving.js. */
  changes: [],
};

function loadTabId() {
  tab.id = sessionStorage.getItem("tab") ?? crypto.getRandomValues(new Uint32Array(2)).join("-");
  sessionStorage.setItem("tab", tab.id);
}

/** By the memory's file, since another memory may be served at the same address later. */
const tabKey = () => `work on ${store.memory.file}`;

function loadTab() {
  Object.assign(tab, JSON.parse(sessionStorage.getItem(tabKey())));
}

function saveTab() {
  const { round, drafts, changes } = tab;
  try {
    sessionStorage.setItem(tabKey(), JSON.stringify({ round, drafts, changes }));
  } catch {
    toast("The browser's storage is full, so a reload would lose what is not saved.", { isError: true });
  }
}

const labellerName = () => localStorage.getItem("labeller") ?? "";
const setLabellerName = (name) => localStorage.setItem("labeller", name.trim());
