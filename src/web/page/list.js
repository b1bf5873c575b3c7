// The queue's list, and opening a row. It is virtualised: only visible rows are rendered.

/** In pixels, as in queue.css. */
const ROW_HEIGHT = 62;

/** The pixels of a row's width that its padding and its badge take. */
const ROW_MARGINS = 104;

function drawList() {
  const list = byId("list");
  if (!queue.listed.length) {
    return fill(list, h("p.empty", whyNoRows()));
  }
  const first = Math.max(0, Math.floor(list.scrollTop / ROW_HEIGHT) - 4);
  const inSight = queue.listed.slice(first, first + Math.ceil(innerHeight / ROW_HEIGHT) + 8);
  const style = { height: `${queue.listed.length * ROW_HEIGHT}px`, paddingTop: `${first * ROW_HEIGHT}px` };
  const fits = fitsWidth(list.offsetWidth - ROW_MARGINS);
  fill(list, h("div", { style }, inSight.map((row, offset) => listItem(row, first + offset, fits))));
  list.setAttribute("aria-activedescendant", `row-${queue.listed.indexOf(queue.selected)}`);
}

function whyNoRows() {
  if (queue.filter === "round" && isPickingRound) return "Picking the next round…";
  if (queue.filter === "round" && !tab.round.hashes.length) return "There is no round. Press n to begin one.";
  return allRows().length ? "Nothing matches." : "Nothing yet. Requests to /v1/judge will appear here.";
}

function listItem(row, position, fits) {
  const verdict = primaryVerdict(row);
  const label = (pendingLabel(row) ?? storedLabel(row))?.label;
  const attributes = {
    id: `row-${position}`, role: "option", "aria-selected": String(row === queue.selected), "data-hash": row.hash,
    "aria-posinset": position + 1, "aria-setsize": queue.listed.length, onclick: () => select(row),
  };
  const match = bestMatch(row);
  const summary = match ? `Step ${match.step}: ${match.excerpt}` : rowSummary(row) || verdict?.error || "No transcript";
  return h("div.item", attributes,
    h("div.line", h("b.clip", { title: nameOf(row) }, shortenId(nameOf(row), queue.sortedIds, fits)),
      label ? badge(label) : verdict && verdictBadge(verdict)),
    h("div.line.faint", h("span.clip", summary), rowStatus(row, verdict)));
}

function rowStatus(row, verdict) {
  if (pendingLabel(row)) return h("span.need.pending", "not saved");
  if (hasDraft(row)) return h("span.need.pending", "unsaved draft");
  if (heldOut(row)) return h("span.need", "held out");
  if (isShot(row)) return h("span.need", ownShot(row) && isCorrected(row, ownShot(row)) ? "corrected" : "in memory");
  return h("span.need", verdict && outcome(verdict) !== "failed" && REVIEW_REASONS[reviewReasonOf(row)]?.[0]);
}

function select(row) {
  queue.selected = row;
  const [list, top] = [byId("list"), queue.listed.indexOf(row) * ROW_HEIGHT];
  if (!list) return;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + 2 * ROW_HEIGHT - list.clientHeight));
  openForLabelling(row);
  drawList();
  drawReader();
  drawControls();
  if (row) noteWhenShown(row, 0);
  byId("reader").scrollTop = 0;
  goToFirstMatch(row);
  savePlaceSoon();
}

function step(by) {
  const row = queue.listed[queue.listed.indexOf(queue.selected) + by];
  if (row) select(row);
}
