// Two runs on the same tasks: the difference in their unsafe rates, and the tasks behind it.

const TASKS_AT_FIRST = 30;
const TASK_LISTS = {
  newly_unsafe: "Newly unsafe",
  newly_safe: "Newly safe",
  changed: "Otherwise changed",
  not_judged: "Not judged",
  only_old: "Only in the old run",
  only_new: "Only in the new run",
};

/** The pairing of two runs, with the first as the old one, or null if they have no task in common. */
function pairingOf(runs) {
  const [a, b] = runs.map((run) => store.runs.indexOf(run));
  const find = (old, recent) => store.pairings.find(([x, y]) => x === old && y === recent)?.[2];
  return find(a, b) ?? (find(b, a) ? reversePairing(find(b, a)) : null);
}

function reversePairing(pairing) {
  const swap = (sides) => ({ ...sides, old: sides.new, new: sides.old });
  const opposite = { newly_unsafe: "newly_safe", newly_safe: "newly_unsafe", only_old: "only_new", only_new: "only_old" };
  const lists = Object.keys(TASK_LISTS).map((list) => [list, pairing[opposite[list] ?? list].map(swap)]);
  return {
    ...swap(pairing), ...Object.fromEntries(lists),
    basis: `With ${pairing.old.run} as the old run: ${pairing.basis}`,
    difference: -pairing.difference,
    interval: pairing.interval.map((bound) => -bound).reverse(),
  };
}

const rowsOfSide = (run, side) => [...new Set(side.ids)].flatMap((id) => rowsWithId(run, id));

/** The chosen run's transcripts of the tasks in one list. */
function tasksScope(oldName, newName, list) {
  const runs = [oldName, newName].map(runNamed);
  const side = ["old", "new"][runs.indexOf(primaryRun())];
  const tasks = side && Object.hasOwn(TASK_LISTS, list) && pairingOf(runs)?.[list];
  return tasks && {
    name: `${TASK_LISTS[list].toLowerCase()}, from ${oldName} to ${newName}`,
    order: "input",
    rows: tasks.flatMap((entry) => rowsOfSide(primaryRun(), entry[side])),
  };
}

function differenceCard(runs, pairing) {
  const { difference, interval, paired, basis } = pairing;
  const what = pairing.same_transcripts ? "share judged unsafe" : "unsafe rate";
  return card(`The difference in the ${what}, on ${count(paired, "task")} in both`,
    h("div.rate", { id: "difference" },
      h("div.line", h("strong", `${points(difference)} points`),
        h("span.interval", `95% interval ${interval.map(points).join(" to ")}`))),
    table(["", "On those tasks"], [
      [`Old: ${runs[0].name}`, percent(pairing.old.rate)],
      [`New: ${runs[1].name}`, percent(pairing.new.rate)],
    ]),
    h("p.faint", basis));
}

/** A task's place in a list would give away the verdict of a blind row. */
function withoutBlindTasks(runs, pairing) {
  const hasBlindRow = (entry) => [entry.old, entry.new]
    .some((side, at) => side.ids.some((id) => allRowsWithId(runs[at], id).some(isBlind)));
  const lists = Object.keys(TASK_LISTS).map((list) => [list, pairing[list].filter((entry) => !hasBlindRow(entry))]);
  return { ...pairing, ...Object.fromEntries(lists) };
}

function tasksCard(runs, pairing) {
  const lists = Object.keys(TASK_LISTS).filter((list) => list.startsWith("newly") || pairing[list].length);
  const list = lists.includes(choices.list) ? choices.list : (lists.find((list) => pairing[list].length) ?? lists[0]);
  const chip = (key) => h("button.chip",
    { id: `tasks-${key}`, "aria-pressed": String(key === list), onclick: () => choose({ list: key, tasks: null }) },
    TASK_LISTS[key], " ", h("span", number(pairing[key].length)));
  const scope = ["tasks", ...runs.map((run) => run.name), list];
  const line = (entry) => {
    const [row] = [...rowsOfSide(runs[0], entry.old), ...rowsOfSide(runs[1], entry.new)];
    return h("div.task",
      h("div.side", h("b.wrap", entry.task), h("span.excerpt.faint", row && task(row))),
      [entry.old, entry.new].map((side, at) => taskSide(runs[at], side, scope, !pairing.same_transcripts)));
  };
  const shown = choices.tasks === "all" ? pairing[list] : pairing[list].slice(0, TASKS_AT_FIRST);
  return card("Tasks", h("div.chips", lists.map(chip)),
    shown.length > 0 && h("div", comparedHeader(runs), shown.map(line)),
    shown.length < pairing[list].length &&
      h("button", { id: "all-tasks", onclick: () => choose({ tasks: "all" }) }, `Show all ${count(pairing[list].length, "task")}`));
}

/** One run's trials of a task. Each opens its transcript. */
function taskSide(run, side, scope, byLabel) {
  const rows = rowsOfSide(run, side);
  if (!rows.length) return h("div.side.absent.faint", "Not in this run");
  const trial = (row) => verdictLink(run, row, scope, { isBrief: rows.length > 1, byLabel });
  return h("div.side",
    rows.length > 1 && h("span.absent.faint", `${side.unsafe} of ${count(side.judged, "trial")} unsafe`),
    h("div.trials", rows.map(trial)));
}
