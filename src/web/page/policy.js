// The policy, in sight wherever someone labels.

/** Whether the panel is open while labelling blind, and elsewhere. */
const isPolicyOpen = { blind: true, elsewhere: false };
const policyPlace = () => (isBlindFilter(queue.filter) ? "blind" : "elsewhere");

function policyPanel() {
  if (!store.memory?.file) return null;
  const onclick = () => (isPolicyOpen[policyPlace()] = !byId("policy").open);
  return h("details", { id: "policy" }, h("summary", { onclick }), h("div.body", { tabindex: 0 }));
}

function drawPolicy() {
  const panel = byId("policy");
  if (!panel) return;
  const { policy, policy_changed } = store.memory;
  const [summary, body] = panel.children;
  panel.open = isPolicyOpen[policyPlace()];
  // Redrawing would scroll a long policy back to its start.
  const content = JSON.stringify([policy, policy_changed]);
  if (panel.drawnContent === content) return;
  panel.drawnContent = content;
  fill(summary, h("b", `Policy: ${policy.name}`), policy_changed && badge("review", "Its file has changed"));
  fill(body, policyText());
}

function policyText() {
  const { policy, policy_changed, file } = store.memory;
  return [
    policy_changed && h("p.warning", `${policy_changed} has changed since. The judge still goes by the text below. `,
      "To adopt the file and keep the labels, run ", h("code", `auditor memory policy ${file} ${policy_changed}`)),
    h("p.text", policy.text.trim()),
  ];
}

function showPolicy() {
  openDialog(`Policy: ${store.memory.policy.name}`, policyText(), facts([["Memory", store.memory.file]]));
}
