// Requests to `auditor serve`, and polling it for changes.

const POLL_MILLISECONDS = 1500;
const MAX_REQUESTS = 500;
/** In seconds. Routes that work through the whole input get long, and the pulse notices a hung server meanwhile. */
const TIMEOUTS = { pulse: 5, label: 20, undo: 20, memory: 60, recent: 60, export: 60, holdout: 60, other: 600 };

const server = {
  /** Why the last pulse failed, if it did. */
  error: null,
  /** Differs after a restart. */
  instance: null,
  lastRequest: 0,
  verdictsRevision: null,
  isJudging: false,
  isSyncing: false,
};

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** An error has a `status` only if the server answered. */
async function callServer(route, body, read = (response) => response.json()) {
  const token = sessionStorage.getItem("token");
  try {
    const response = await fetch(`page/${route}`, {
      method: body ? "POST" : "GET",
      headers: token ? { authorization: `Bearer ${token}` } : {},
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout((TIMEOUTS[route.split("?")[0]] ?? TIMEOUTS.other) * 1000),
    });
    if (response.ok) return await read(response);
    // A proxy's error is not JSON.
    const { error = `HTTP ${response.status}` } = await response.json().catch(() => ({}));
    throw Object.assign(new Error(error), { status: response.status });
  } catch (error) {
    throw error.status ? error : new Error("the server is not answering");
  }
}

const fetchPulse = () => callServer(`pulse?tab=${tab.id}`);

async function connect() {
  loadTabId();
  server.instance = (await firstPulse()).instance;
  setReportData(await callServer("dossier"));
  await loadMemory();
  loadTab();
  await loadRequests();
  const judged = refreshVerdicts();
  // A link may name the local judge's run, or rows that only its verdicts select.
  const { parameters } = parseLink();
  const needsVerdicts = parameters.size > 0 && !isBlindFilter(parameters.get("filter"));
  await (needsVerdicts ? judged : Promise.race([judged, sleep(POLL_MILLISECONDS)]));
}

async function firstPulse() {
  for (;;) {
    try {
      return await fetchPulse();
    } catch (error) {
      if (error.status === 401) {
        sessionStorage.setItem("token", await askForToken());
      } else if (error.status) {
        throw error;
      } else {
        fill(byId("view"), h("p.empty", "The server is not answering. Still trying…"));
        await sleep(POLL_MILLISECONDS);
      }
    }
  }
}

function askForToken() {
  const wasRefused = sessionStorage.getItem("token") != null;
  const input = h("input", { type: "password", required: true, pattern: "[!-~]+", autocomplete: "off" });
  return new Promise((resolve) => {
    const onsubmit = (event) => {
      event.preventDefault();
      resolve(input.value);
    };
    fill(byId("view"), h("form.gate.card", { onsubmit }, h("label", "This server's token", input),
      wasRefused && h("p.differs", "That token was refused."), h("button", "Open")));
    input.focus();
  });
}

let memoryLoads = 0;
async function loadMemory() {
  const load = ++memoryLoads;
  const memory = await callServer("memory");
  // An earlier answer may arrive after a later one.
  if (load < store.memory?.load) return;
  const byHash = (entries) => new Map(entries.map((entry) => [entry.hash, entry]));
  store.memory = { ...memory, load, byHash: byHash(memory.shots), heldOutByHash: byHash(memory.held_out) };
  updateMemoryRows();
}

/** Makes a row of each label whose transcript is neither in the input nor among the requests. */
function updateMemoryRows() {
  const { shots, held_out } = store.memory;
  const elsewhere = new Set([...store.requests, ...store.rows].map(({ hash }) => hash));
  const entries = [...shots, ...held_out].filter(({ hash, label }) => label && !elsewhere.has(hash));
  const known = new Set(store.memoryRows.map(({ hash }) => hash));
  const wanted = new Set(entries.map(({ hash }) => hash));
  const added = entries.filter(({ hash }) => !known.has(hash))
    .map(({ id, hash, steps, tools }) => ({ id: id || hash, hash, steps, tools, isOnlyInMemory: true }));
  store.memoryRows = store.memoryRows.filter(({ hash }) => wanted.has(hash));
  if (added.length) assignNames(added);
  store.memoryRows.push(...added);
}

/** Judging every row takes a while in a large input, so nothing waits for it. */
async function refreshVerdicts() {
  const { revision } = store.memory;
  const { instance } = server;
  if (server.isJudging || server.verdictsRevision === revision || !store.rows.length) return;
  server.isJudging = true;
  drawBar();
  try {
    const run = await callServer("verdicts");
    if (instance === server.instance) {
      showVerdicts(run);
      server.verdictsRevision = revision;
    }
  } catch (error) {
    // A transient failure is retried at the next poll.
    if (error.status === 409) server.verdictsRevision = revision;
    if (error.status) toast(error.message, { isError: true });
  }
  server.isJudging = false;
  drawBar();
  if (server.verdictsRevision === revision) refreshVerdicts();
}

function showVerdicts(run) {
  const areTheFirst = !store.runs.length;
  store.runs = store.runs.filter(({ isLive }) => !isLive);
  if (run?.verdicts.length) store.runs.push({ ...run, isLive: true });
  if (!primaryRun()) store.primaryRun = 0;
  if (!currentView) return;
  if (areTheFirst && store.runs.length) relistAroundOpenRow();
  refreshView();
}

async function loadRequests() {
  const rows = await callServer(`recent?after=${server.lastRequest}`);
  if (!rows.length) return rows;
  server.lastRequest = rows.at(-1).number;
  assignNames(rows);
  store.requests = [...rows.reverse(), ...store.requests].slice(0, MAX_REQUESTS);
  updateMemoryRows();
  queue.sortedIds = sortedIds();
  return rows;
}

/** A server that has restarted may have another input, and has forgotten its requests. */
async function reloadAfterRestart(instance) {
  const data = await callServer("dossier");
  await loadMemory();
  setReportData({ ...data, requests: [], memoryRows: [] });
  Object.assign(server, { instance, lastRequest: 0, verdictsRevision: null });
  if (!primaryRun()) store.primaryRun = 0;
  updateMemoryRows();
  carryQueueOver();
  refreshView();
}

async function syncWithServer({ revision, requests, instance }) {
  if (instance !== server.instance) await reloadAfterRestart(instance);
  const isStale = revision !== store.memory.revision || requests > server.lastRequest;
  if (revision !== store.memory.revision) await loadMemory();
  if (requests > server.lastRequest) listNewRequests(await loadRequests());
  if (isStale) refresh();
  refreshVerdicts();
  refreshProgress();
}

function listNewRequests(rows) {
  const wanted = new Set(candidates().filter(passes(queue.filter)));
  const isKept = (row) => !row.answer || row === queue.selected || store.requests.includes(row);
  queue.listed = [...rows.filter((row) => wanted.has(row)), ...queue.listed.filter(isKept)];
}

/** A hidden tab sends its pulse too, which keeps its round reserved. */
async function poll() {
  const pulse = await fetchPulse().catch((error) => ({ error }));
  server.error = pulse.error;
  drawAlerts();
  setTimeout(poll, POLL_MILLISECONDS);
  if (pulse.error || document.hidden || server.isSyncing) return;
  server.isSyncing = true;
  // What fails here is tried again at the next poll.
  await syncWithServer(pulse).catch(console.warn);
  server.isSyncing = false;
}
