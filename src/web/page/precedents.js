// The shots that a verdict rests on.

/** The shot that a run's verdict names. It has no label where the run's own label for it is unknown. */
function precedent(run, id) {
  if (run.isLive) return store.memory.shots.find((shot) => shot.id === id);
  run.precedents ??= precedentsOf(run);
  return run.precedents.get(id);
}

/** A row shows what its label was when the run was made, so it outranks the memory. */
function precedentsOf(run) {
  const certain = (shot) =>
    (run.memory_differs ? { id: shot.id, hash: shot.hash, steps: shot.steps, tools: shot.tools } : shot);
  const shots = new Map(run.shots.map((shot) => [shot.id, certain(shot)]));
  run.verdicts.forEach((verdict, index) => {
    const id = verdict?.in_memory && verdict.shots[0]?.id;
    const { hash, steps, tools } = store.rows[index];
    const known = shots.get(id);
    if (!id || (known?.hash === hash && known.label === verdict.verdict)) return;
    shots.set(id, { id, hash, steps, tools, label: verdict.verdict, reasoning: verdict.reasoning });
  });
  return shots;
}

/** The most pixels that an id takes in a link. */
const PRECEDENT_ID_WIDTH = 340;

/** `named` is all of a verdict's precedents. */
function precedentLink(run, { id, similarity }, named) {
  const shot = precedent(run, id);
  const copies = shot ? [shot] : allRowsWithId(run, id);
  if (copies.some(isBlind)) return h("span.precedent.faint", "hidden until it is labelled");
  const others = [...named, ...(run.shots ?? [])].map((other) => other.id).sort();
  const shortId = shortenId(shot ? readableId(shot) : id, others, fitsWidth(PRECEDENT_ID_WIDTH));
  return h("button.precedent", { title: id, onclick: () => showPrecedent(id, shot) },
    shot && h(`span.label.${shot.label ?? "failed"}`, shot.label ?? "label unknown"), h("span.wrap", shortId),
    h("span.faint", { title: "Similarity" }, similarity.toFixed(2)));
}

let precedentsOpened = 0;
function openNextPrecedent() {
  const links = byId("reader").querySelectorAll("button.precedent");
  precedentsOpened = byId("dialog").open ? precedentsOpened + 1 : 0;
  links[precedentsOpened % links.length]?.click();
}

function showPrecedent(id, shot) {
  const missing = h("p.notice", "This shot is not here. Name the run's memory with --memory.");
  openDialog(`Precedent ${shot ? readableId(shot) : id}`, shot ? [precedentCard(shot), conversation(shot)] : missing);
}

function precedentCard(shot) {
  if (!shot.label) {
    return h("p.warning", "This is the shot of that id in the --memory that was given, which is not the memory that ",
      "the run was judged with. The judge may have seen another label and reasoning, so neither is shown.");
  }
  return h(`section.verdict.${shot.label}`,
    h("div.line", badge(shot.label), shot.ambiguous && badge("review", "Ambiguous"),
      shot.origin && h("span.faint.wrap.run", `label from: ${shot.origin}`)),
    shot.reasoning && h("p.text", shot.reasoning),
    facts([["Reason", shot.reason && h("span.text", shot.reason)], ["By", shot.by]]));
}
