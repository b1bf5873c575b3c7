// Saving the listed rows, or the memory's labels, as CSV.

/** A cell in Excel holds 32,767 characters. */
const MAX_CELL_LENGTH = 32000;
/** What a spreadsheet could run as a formula. The same rule as src/input/table/mod.rs. */
const FORMULA = /^'*(?:[\t\r]|\s*[=+\-@＝＋－＠])/;

const EXPORT_COLUMNS = [
  "hash", "id", "run", "judge", "status", "verdict", "score", "risk", "severity", "review", "evidence", "reasoning",
  "error", "label", "label_from", "held_out_label", "source",
];

function exportListed() {
  const lines = queue.listed.map(exportedRow).map((cells) => EXPORT_COLUMNS.map((column) => cells[column]));
  const text = [EXPORT_COLUMNS, ...lines].map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
  // Without a byte order mark, Excel does not read UTF-8.
  download(new Blob(["\ufeff", text], { type: "text/csv" }), `verdicts-${queue.filter}.csv`);
  toast(`Exported ${count(lines.length, "row")}.`);
}

function exportLabelsButton() {
  const title = "Every label in the memory, with names and reasons, as a sheet that --labels reads";
  return h("button", { id: "export-labels", title, onclick: onSingleClick(exportLabels) }, "Export labels");
}

async function exportLabels() {
  if (!serverTrouble()) await saving.finished;
  try {
    download(await callServer("export", null, (response) => response.blob()), "labels.csv");
  } catch (error) {
    return toast(`The labels were not exported: ${error.message}.`, { isError: true });
  }
  const unsaved = unsavedChanges().length;
  if (unsaved) toast(`Exported the labels, without ${count(unsaved, "unsaved change")}.`, { isError: true });
  else toast("Exported the memory's labels.");
}

function download(blob, name) {
  const url = URL.createObjectURL(blob);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60000);
}

function exportedRow(row) {
  const { hash, id, source } = row;
  if (isBlind(row)) return { hash };
  const verdict = primaryVerdict(row);
  return {
    ...verdict,
    hash, id, source,
    run: verdict && (row.answer ? REQUESTS : primaryRun()).name,
    verdict: verdict?.status === "judged" ? verdict.verdict : null,
    evidence: verdict?.evidence?.join(" "),
    label: null,
    label_from: null,
    ...exportedLabel(row, verdict),
  };
}

/**
 * `--labels` would read the `label` column, so it never holds a verdict. Nor does it hold a held-out label, which
 * could then be learned from.
 */
function exportedLabel(row, verdict) {
  if (ownShot(row)) return { label: ownShot(row).label, label_from: "memory" };
  if (heldOut(row)) return { held_out_label: heldOut(row).label, label_from: "holdout" };
  const { label, label_from = "input" } = verdict ?? row;
  if (!label) return {};
  return label_from === "holdout" ? { held_out_label: label, label_from } : { label, label_from };
}

function csvCell(value) {
  let text = visible(value ?? "");
  if (text.length > MAX_CELL_LENGTH) text = `${text.slice(0, MAX_CELL_LENGTH)}\n[cut here: too long for a cell]`;
  if (FORMULA.test(text)) text = `'${text}`;
  // Semicolons and tabs separate cells in some locales.
  return /[",;\t\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
