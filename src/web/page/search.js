// Search: which rows match, and where in a row the matches are.

/** A common letter in a long transcript would otherwise take seconds to highlight. */
const MAX_HIGHLIGHTS = 2000;
const SEARCHED_ELEMENTS = "h1, .text, .call > b, .call dt, .speaker .agent-name, .tags, .by, .annotations :is(dt, dd)";

/** A pattern for each word and "quoted phrase". Both also match as JSON escapes them, which tools often do. */
function searchTerms(query) {
  const terms = [...query.matchAll(/["“]([^"”]*)["”]?|\S+/g)].map(([word, phrase]) => (phrase ?? word).trim());
  const escape = (character) => (character === "\\" ? "\\\\{1,2}" : `\\${character}`);
  const pattern = (term) => term.replace(/[\\^$.*+?()[\]{}|]/g, escape).replace(/\s+/g, "(?:\\s|\\\\[nrt])+");
  return terms.filter(Boolean).map((term) => new RegExp(pattern(term), "i"));
}

/** Joins texts with a character that no phrase can span. */
const joinTexts = (texts) => texts.flat(Infinity).filter((text) => text != null).map(asText).join("\0");

function stepText({ agent, thought, text, calls = [] }) {
  const callTexts = ({ name, arguments: given }) =>
    [name, isObject(given) ? Object.entries(given).map(([key, value]) => [key, asText(value)]) : asText(given)];
  return joinTexts([agent, thought, text, calls.map(callTexts)]);
}

/** Whether every term is somewhere in the row. What a blind row hides is not searched. */
function matchesSearch(row, terms) {
  if (isBlind(row)) {
    const shown = joinTexts([nameOf(row), row.hash, searchedSteps(row)]);
    return terms.every((term) => term.test(shown));
  }
  row.searchText ??= joinTexts([row.id, row.name, row.hash, searchedSteps(row)]);
  const inAnnotations = (term) => term.test((row.annotationText ??= joinTexts(Object.entries(row.meta ?? {}))));
  const inVerdicts = (term) => verdictsOn(row).some(([, { reasoning, tags, error }]) =>
    term.test(joinTexts([reasoning, Object.values(tags ?? {}), error])));
  const inLabels = (term) => term.test(joinTexts(labelTexts(row)));
  return terms.every((term) => term.test(row.searchText) || inAnnotations(term) || inVerdicts(term) || inLabels(term));
}

const searchedSteps = (row) =>
  (row.steps ?? []).map((step) => stepText(isBlind(row) ? { ...step, agent: null } : step));

const hasMatch = (text) => queue.terms.some((term) => term.test(text));

/** The first step that has the most terms, as { step, excerpt }, or null if no step has any. */
function bestMatch(row) {
  const texts = queue.terms.length && row ? searchedSteps(row) : [];
  const found = texts.map((text) => queue.terms.filter((term) => term.test(text)));
  const best = found.reduce((best, terms, at) => (terms.length > found[best].length ? at : best), 0);
  if (!found[best]?.length) return null;
  const start = Math.max(0, texts[best].search(found[best][0]) - 16);
  const excerpt = texts[best].slice(start, start + 120).replace(/[\s\0]+/g, " ");
  return { step: best + 1, excerpt: start ? `…${excerpt}` : excerpt };
}

function highlightMatches(root) {
  if (!queue.terms.length) return;
  const pattern = new RegExp(queue.terms.map((term) => term.source).join("|"), "gi");
  const texts = [...root.querySelectorAll(SEARCHED_ELEMENTS)].flatMap((element) => [...element.childNodes]);
  let left = MAX_HIGHLIGHTS;
  for (const node of texts.filter((node) => node instanceof Text)) {
    const matches = [...node.data.matchAll(pattern)].slice(0, left);
    left -= matches.length;
    // From the end, so that the earlier offsets stay valid.
    for (const match of matches.reverse()) {
      const found = node.splitText(match.index);
      found.splitText(match[0].length);
      found.replaceWith(h("mark.match", found.data));
    }
  }
}

const shownMatches = () => [...byId("reader").querySelectorAll(".match")];

function goToFirstMatch(row) {
  const inStep = byId("reader").querySelector(`[data-step="${bestMatch(row)?.step}"] .match`);
  goToMatch(inStep ?? shownMatches()[0]);
}

function stepMatch(by) {
  const matches = shownMatches();
  goToMatch(matches.at((matches.findIndex((match) => match.matches(".current")) + by) % matches.length));
}

function goToMatch(match) {
  const matches = shownMatches();
  matches.forEach((each) => each.classList.toggle("current", each === match));
  const total = `${number(matches.length)}${matches.length < MAX_HIGHLIGHTS ? "" : "+"}`;
  fill(byId("matches"), match && h("button", { id: "next-match", title: "Next match", onclick: () => keepingFocus(() => stepMatch(1)) },
    `${number(matches.indexOf(match) + 1)} of ${total}`, keyHint("m")));
  if (!match) return;
  match.closest("details")?.setAttribute("open", "");
  const place = match.getBoundingClientRect();
  const reader = byId("reader").getBoundingClientRect();
  if (place.top < reader.top || place.bottom > reader.bottom - 40) match.scrollIntoView({ block: "center" });
}

function beginSearch() {
  if (!byId("search")) goToView("queue");
  byId("search").select();
}

/** The open row stays open, and the list is whole again around it. */
function clearSearch() {
  byId("list").focus();
  if (!queue.search) return;
  const { scrollTop } = byId("reader");
  byId("search").value = "";
  changeQueue({ search: "", selected: queue.selected });
  byId("reader").scrollTop = scrollTop;
}
