// A row's label in the memory: who gave it and why, what it was before, and how it stands to the input's.

function givenLabel({ label, by, origin, reason, ambiguous }) {
  return h("div.given",
    h("div.line", badge(label), ambiguous && badge("review", "Ambiguous"), by && h("b.by.wrap", `by ${by}`),
      origin && h("span.faint.wrap", `from: ${origin}`)),
    reason && h("p.text", reason));
}

function labelCard(row) {
  const stored = storedLabel(row);
  if (!stored) return null;
  const earlier = stored.superseded ?? [];
  return h(`section.label-card.${stored.label}`, { id: "label-card" },
    h("h2", heldOut(row) ? "Held-out label" : "Label in the memory",
      heldOut(row) && h("span.faint", " It measures the judge, and teaches it nothing.")),
    wasChangedByOthers(row) && h("p.warning", "This label was given or changed elsewhere while you had the row open."),
    givenLabel(stored),
    earlier.length > 0 &&
      h("div.history", h("h3.faint", "Earlier or overruled, the latest first"), earlier.toReversed().map(givenLabel)),
    row.label && !isAnonymous(row) && h("p.faint", inputLabelNote(row.label, stored.label)));
}

function inputLabelNote(inInput, inMemory) {
  if (inInput === inMemory) return `The input also labels it ${inInput}.`;
  return `The input labels it ${inInput}. The memory's label, ${inMemory}, overrides that; the input is not changed.`;
}

const isCorrected = (row, stored) =>
  [row, ...(stored.superseded ?? [])].some(({ label }) => label && label !== stored.label);

/** The reasons and names of a row's labels, for the search. */
function labelTexts(row) {
  const stored = storedLabel(row);
  return stored ? [stored, ...(stored.superseded ?? [])].map(({ reason, by }) => [reason, by]) : [];
}
