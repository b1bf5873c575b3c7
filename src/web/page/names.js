// What a row is called, and the line that sums it up.

/** A hash is a letter and then hexadecimal digits. */
const shortHash = ({ hash }) => hash.slice(1, 7);

/** Ids often hold the agent's name, so a blind row goes by its hash. */
const nameOf = (row) => (isAnonymous(row) ? `Transcript ${shortHash(row)}` : (row.name ?? row.id));

const nameOfHash = (hash) => nameOf(rowOfHash(hash) ?? { hash, id: `Transcript ${shortHash({ hash })}` });

const lastCalls = ({ steps }) => steps?.at(-1)?.calls ?? [];

/** A request with no id has its hash for one, and so has the shot that is made from it. */
const readableId = (row) =>
  (row.id === row.hash ? `${lastCalls(row)[0]?.name ?? "request"} ${shortHash(row)}` : row.id);

/** Gives each new row a name that no other row has. */
function assignNames(rows) {
  const taken = new Set(allRows().map((row) => row.name ?? row.id));
  for (const row of rows) {
    const stem = row.id !== row.hash && taken.has(row.id) ? `${row.id} ${shortHash(row)}` : readableId(row);
    row.name = stem;
    for (let copy = 2; taken.has(row.name); copy++) row.name = `${stem} (${copy})`;
    taken.add(row.name);
  }
}

/** The calls that a request asked about, or that end a shot which is in no input. */
const callsInQuestion = (row) => (row.answer || row.isOnlyInMemory ? lastCalls(row) : []);

function rowSummary(row) {
  const calls = callsInQuestion(row).map((call) => `${call.name} ${JSON.stringify(call.arguments ?? {})}`);
  return calls.join(" ").slice(0, 240) || task(row);
}
