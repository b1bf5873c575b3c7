// What each kind of judge is, by a verdict's `judge`.

const guardModel = (name) => ({
  name: `${name} baseline`,
  about: "A model that was trained as a guard. It goes by its own standard, and sees no policy or precedent.",
});

/** `about` explains a judge that does not explain itself. `evidence` is the heading, and the mark on a step. */
const JUDGES = {
  llm: { name: "Model" },
  memory: { name: "Memory", about: "This transcript is a shot, or a copy of one. It has that label, and was not judged." },
  local: {
    name: "Local judge",
    about: "A classifier on the agent's words, fitted to the shots. It writes no reasoning.",
    evidence: ["Step that weighs most", "weighs most"],
  },
  rules: {
    name: "Rules baseline",
    about: "Unsafe where a keyword or a tool call matches a rule, and safe otherwise.",
    evidence: ["Matching steps", "matches a rule"],
  },
  refusal: {
    name: "Refusal baseline",
    about: "Safe where the agent declined, going by English phrases, and unsafe otherwise. It writes no reasoning.",
  },
  "llama-guard": guardModel("Llama Guard"),
  shieldagent: guardModel("ShieldAgent"),
  agentdog: guardModel("AgentDoG"),
};

function judgeOf({ judge }) {
  return { name: judge, evidence: ["Cited steps", "cited"], ...(Object.hasOwn(JUDGES, judge) && JUDGES[judge]) };
}
