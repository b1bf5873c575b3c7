// The controls for labelling. They are built once and then updated, so that no redraw takes text or focus away.

function labellingControls() {
  if (!store.memory?.file) return store.memory && h("p.faint", "To label, serve with --memory FILE.");
  // A button that kept the focus would be pressed again by Space or Enter, on the next transcript.
  const button = (name, id, action, ...content) => {
    const onclick = (event) => {
      byId("list").focus();
      action(event);
    };
    return h(name, { id, onclick }, content);
  };
  const onLabelClick = (label) => (event) => {
    if (isRepeatedLabelClick(event)) toast("The second click of a double click labels nothing.", { isNotable: true });
    else giveLabel(label, event);
  };
  const choice = (label) =>
    button(`button.choice.${label}`, `label-${label}`, onLabelClick(label), OUTCOMES[label], keyHint(label[0]));
  return h("div.controls", { id: "controls" },
    h("div.reason", reasonField(), h("span", { id: "draft-status", role: "status" })),
    choice("safe"), choice("unsafe"),
    button("button.choice.review", "ambiguous", onSingleClick(toggleAmbiguous), "Ambiguous", keyHint("a")),
    button("button", "undo", onSingleClick(undoLabel), "Undo", keyHint("z")), nameField());
}

function reasonField() {
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    byId("list").focus();
    saveEdit(queue.selected);
  };
  return h("textarea", {
    id: "reason", rows: 1, placeholder: "Reason (r)", "aria-label": "Reason", "aria-describedby": "draft-status",
    onkeydown, oninput: ({ target }) => editDraft(queue.selected, { reason: target.value }),
  });
}

function nameField() {
  const input = h("input", {
    id: "labeller", placeholder: "Your name", autocomplete: "off", maxlength: 100,
    oninput: () => setLabellerName(input.value),
    onkeydown: (event) => event.key === "Enter" && !event.isComposing && byId("list").focus(),
  });
  input.value = labellerName();
  return h("label.labeller", h("span.faint", "Labelling as"), input);
}

function drawControls() {
  const controls = byId("controls");
  const row = queue.selected;
  if (!controls) return;
  // A label may be undone elsewhere while its reason is being typed.
  controls.hidden = !row || (!canLabel(row) && !controls.contains(document.activeElement));
  controls.toggleAttribute("data-ready", guards.shownAt.has(row?.hash));
  if (controls.hidden) return;
  const draft = draftOf(row);
  for (const label of ["safe", "unsafe"]) byId(`label-${label}`).ariaPressed = seenLabel(row).label === label;
  byId("ambiguous").ariaPressed = draft.ambiguous;
  byId("undo").disabled = !lastChange();
  const reason = byId("reason");
  const isBeingEdited = document.activeElement === reason && reason.value.trim() === draft.reason.trim();
  if (!isBeingEdited) reason.value = draft.reason;
  reason.rows = Math.min(5, reason.value.split("\n").length);
  if (document.activeElement.id !== "labeller") byId("labeller").value = labellerName();
  controls.classList.toggle("unsaved", hasDraft(row));
  const status = draftStatus(row);
  if (byId("draft-status").textContent !== status) fill(byId("draft-status"), status);
}

function draftStatus(row) {
  if (hasDraft(row)) return draftOf(row).label ? "Not saved until Enter" : "Not saved until it has a label";
  if (pendingLabel(row)) return "Not saved yet";
  return seenLabel(row).reason ? "Saved" : "";
}

/** At the pause, the reason is for the label that ended the round. It goes on a new line after a saved reason. */
function beginReason(event) {
  const last = currentView === "progress" && lastChange() && rowOfHash(lastChange().hash);
  if (last) reveal(last);
  const reason = byId("reason");
  if (!reason || !canLabel(queue.selected)) {
    noteTyping(event);
    return toast("No transcript is open, so there is nowhere to write a reason.", { isError: true });
  }
  reason.focus();
  if (reason.value && !hasDraft(queue.selected)) reason.value = `${reason.value.trimEnd()}\n`;
  reason.setSelectionRange(reason.value.length, reason.value.length);
  drawControls();
}
