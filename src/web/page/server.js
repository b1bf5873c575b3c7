// Requests to `auditor serve`, and polling it for changes.

const POLL_MILLISECONDS = 1500;
const MAX_REQUESTS = 500;
const server = { isReachable: true, lastRequest: 0, verdictsRevision: null, isJudging: false };

async function callServer(route, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`page/${route}`, {
    method: body ? "POST" : "GET",
    headers: token ? { authorization: `Bearer ${token}` } : {},
    body: body && JSON.stringify(body),
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

async function connect() {
  for (;;) {
    try {
      setReportData(await callServer("dossier"));
      break;
    } catch (error) {
      if (error.status !== 401) throw error;
      sessionStorage.setItem("token", await askForToken());
    }
  }
  await loadMemory();
  await loadRequests();
  const judged = refreshVerdicts();
  // A link may name the local judge's run, or rows that only its verdicts select.
  if (parseLink().parameters.size) await judged;
  else await Promise.race([judged, new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS))]);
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
  store.memory = { ...memory, load, byHash: new Map(memory.shots.map((shot) => [shot.hash, shot])) };
}

/** Judging every row takes a while in a large input, so nothing waits for it. */
async function refreshVerdicts() {
  const { revision } = store.memory;
  if (server.isJudging || server.verdictsRevision === revision || !store.rows.length) return;
  server.isJudging = true;
  drawBar();
  try {
    showVerdicts(await callServer("verdicts"));
    server.verdictsRevision = revision;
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
  if (areTheFirst && currentView) relist();
  if (currentView === "queue") refresh();
  else if (currentView) choose({});
}

async function loadRequests() {
  const received = (await callServer(`recent?after=${server.lastRequest}`)).reverse();
  server.lastRequest = received[0]?.number ?? server.lastRequest;
  const named = (row) => (row.id === row.hash ? { ...row, id: `request ${row.number}` } : row);
  const rows = received.map(named);
  store.requests = [...rows, ...store.requests].slice(0, MAX_REQUESTS);
  if (rows.length) queue.sortedIds = sortedIds();
  return rows;
}

async function syncWithServer() {
  const { revision, requests } = await callServer("pulse");
  const before = [store.memory.revision, server.lastRequest];
  if (revision !== store.memory.revision) await loadMemory();
  // A server that has restarted counts from 1 again.
  if (requests < server.lastRequest) server.lastRequest = 0;
  if (requests > server.lastRequest) listNewRequests(await loadRequests());
  if (before[0] !== revision || before[1] !== requests) refresh();
  refreshVerdicts();
}

function listNewRequests(rows) {
  const wanted = new Set(candidates().filter(passes(queue.filter)));
  const isKept = (row) => !row.answer || row === queue.selected || store.requests.includes(row);
  queue.listed = [...rows.filter((row) => wanted.has(row)), ...queue.listed.filter(isKept)];
  if (!queue.selected) select(queue.listed[0]);
}

async function poll() {
  const isReachable = document.hidden ? server.isReachable : await syncWithServer().then(() => true, () => false);
  if (isReachable !== server.isReachable) {
    server.isReachable = isReachable;
    drawBar();
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

