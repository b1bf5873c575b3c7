// Warnings that stay until their cause is gone: a server that does not answer, and labels that it did not take.
// They never take the focus, so no key that was meant for something else can answer one.

let drawnAlerts;

function drawAlerts() {
  const stuck = tab.changes.filter(needsPerson);
  const trouble = serverTrouble();
  // Redrawing would take a button away between a press and its release.
  const content = JSON.stringify([trouble, stuck]);
  if (content === drawnAlerts) return;
  drawnAlerts = content;
  fill(byId("alerts"), trouble && h("p.alert", { id: "server-trouble" }, h("b", trouble[0]), trouble[1]),
    stuck.map((change) => (change.status === "conflict" ? conflictAlert(change) : refusalAlert(change))));
}

/** A headline and its details, or null. */
function serverTrouble() {
  const error = server.error ?? saving.error;
  if (!error && !saving.isSlow) return null;
  let cause = "The server is not answering.";
  if (error?.status === 401) cause = "The server wants another token. Reload the page to give it.";
  else if (error?.status) cause = `The server says: ${error.message}.`;
  const unsaved = new Set(unsavedChanges().map(({ hash }) => hash)).size;
  if (!unsaved) return [cause, " Every label so far is saved."];
  return [
    `${count(unsaved, "label")} ${unsaved === 1 ? "is" : "are"} not saved. `,
    `${cause} Keep this tab open: saving goes on when it can.`,
  ];
}

const alertButton = (text, action) => h("button", { onclick: onSingleClick(action) }, text);

function readButton({ hash }) {
  return rowOfHash(hash) && alertButton("Read it", () => reveal(rowOfHash(hash)));
}

function conflictAlert(change) {
  const { theirs } = change;
  const settle = (keep_theirs) => () => resendChange(change, { seen: theirs.state, before: theirs, keep_theirs });
  return h("section.alert.conflict",
    h("p", h("b", `Your label of ${nameOfHash(change.hash)} is not saved. `),
      "It was given the opposite label meanwhile. The one that you do not choose stays in its history."),
    h("div.sides", givenLabel(theirs), givenLabel({ ...change, by: "you" })),
    h("div.actions", alertButton(`Keep theirs: ${theirs.label}`, settle(true)),
      alertButton(`Replace it with mine: ${change.label}`, settle(false)), readButton(change)));
}

function refusalAlert(change) {
  const discard = () => {
    removeChange(change);
    saveTab();
    refresh();
  };
  return h("section.alert.refusal",
    h("p", h("b", `Your label of ${nameOfHash(change.hash)} is not saved: `), `${change.refusal}.`),
    givenLabel({ ...change, by: "you" }),
    h("div.actions", alertButton("Try again", () => resendChange(change)), alertButton("Discard it", discard),
      readButton(change)));
}
