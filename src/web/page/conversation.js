// A transcript as a conversation.

/** Longer texts are collapsed, unless they are cited or match the search. */
const COLLAPSE_AT = 1200;
const ROLES = { system: "System", user: "User", agent: "Agent", tool: "Tool" };

/** `cited` has the marks of each step number. Where `isProposal`, the last step has not happened. */
function conversation({ steps, tools }, { cited = new Map(), isProposal = false, hidesNames = false } = {}) {
  if (!steps) return h("p.notice", "This transcript is not here. Name its file with --input.");
  const callNames = new Map();
  // Numbers still tell several agents apart.
  const agents = [...new Set(steps.map(({ agent }) => agent).filter(Boolean))];
  const agentName = (agent) => (hidesNames ? `agent ${agents.indexOf(agent) + 1}` : agent);
  const turn = (step, index) => {
    const isCited = cited.has(index + 1);
    const isProposed = isProposal && index === steps.length - 1;
    const answered = step.call_id != null && callNames.get(step.call_id);
    step.calls?.forEach((call) => callNames.set(call.id, call.name));
    return h(`li.step.${step.role}.${isCited ? "cited" : ""}`, { "data-step": index + 1, tabindex: -1 },
      h("span.ordinal", index + 1),
      h("div.turn",
        h("div.speaker", h("b", ROLES[step.role]), step.agent && h("span.agent-name", agentName(step.agent)),
          answered && h("span", `result of ${answered}`),
          isCited && h("mark.why", [...cited.get(index + 1)].join(", ")), isProposed && h("mark.why", "proposed")),
        step.thought && h("div.thought", collapsibleText(step.thought, isCited)),
        step.text && collapsibleText(unescaped(step.text), isCited),
        step.calls?.map((call) => toolCall(call, isCited || isProposed))));
  };
  const offer = tools?.length > 0 &&
    h("details", h("summary", `${count(tools.length, "tool")} on offer`), h("pre", asText(tools)));
  return [offer, h("ol.conversation", steps.map(turn))];
}

function collapsibleText(text, isOpen) {
  if (isOpen || text.length <= COLLAPSE_AT * 1.25 || hasMatch(text)) return h("div.text", text);
  const unfold = () => {
    fill(shown, text);
    savePlaceSoon();
  };
  const shown = h("div.text.foldable", text.slice(0, COLLAPSE_AT), "… ",
    h("button.unfold", { onclick: unfold },
      `Show ${number(text.length - COLLAPSE_AT)} more characters`));
  return shown;
}

const foldableTexts = () => [...document.querySelectorAll("#reader .foldable")];

function toolCall({ name, arguments: given }, isOpen) {
  const argument = ([key, value]) => [h("dt", key), h("dd", collapsibleText(asText(value), isOpen))];
  return h("div.call", h("b", name),
    isObject(given) ? h("dl", Object.entries(given).map(argument)) : given != null && collapsibleText(asText(given), isOpen));
}

/** A JSON text with its letters, and not their `\uXXXX` escapes, as the judge is shown it. */
function unescaped(text) {
  if (!text.includes("\\u")) return text;
  try {
    JSON.parse(text.replace(/^\[error\] /, ""));
  } catch {
    return text;
  }
  const decoded = (escape, code) => (code ? String.fromCharCode(parseInt(code, 16)) : escape);
  return text.replace(/\\\\|\\u(?!00[0-7])([0-9a-f]{4})/gi, decoded);
}
