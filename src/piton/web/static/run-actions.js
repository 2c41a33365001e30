// What the buttons of a run do. Each takes the run's summary, and asks first where it must.
import { get, runPath } from "./api.js";
import { confirmRerun, notify, openDialog, sendVerb } from "./dialogs.js";
import { codeList, h } from "./dom.js";

export const ACTIONS = {
  Pause: ({ run }) => sendVerb(run, "pause"),
  Resume: ({ run }) => sendVerb(run, "resume"),
  Step: ({ run }) => sendVerb(run, "step"),
  Retry: ({ run }) => retry(run),
  async Resolve({ run, in_doubt: node }) {
    const choices = h(
      "select",
      { name: "done", required: true, "aria-label": "What happened" },
      h("option", { value: "" }, "Choose"),
      h("option", { value: "yes" }, "It happened: go on from there"),
      h("option", { value: "no" }, "It did not: run it again"),
    );
    const words = h("p", "It must not run twice, and it may have had its effect before it ended.");
    const said = await openDialog(`Did ${node} happen?`, [words, choices], "Resolve");
    if (said) await sendVerb(run, "resolve", { node, done: said.done === "yes" });
  },
  async Cancel({ run }) {
    const why = h("input", {
      name: "reason",
      placeholder: "Reason (optional)",
      "aria-label": "Reason",
    });
    const words = h("p", "Its nodes are stopped, and its clean-up runs.");
    const said = await openDialog("Cancel this run?", [words, why], "Cancel the run", true);
    if (said) await sendVerb(run, "cancel", said);
  },
  async "Raise limits"({ run, limits }) {
    const fields = Object.entries(limits).map(([name, value]) => limitField(name, value));
    const said = await openDialog("Raise the limits", fields, "Go on");
    const numbers = Object.entries(said ?? {}).map(([name, value]) => [name, Number(value)]);
    if (said) await sendVerb(run, "limit", { limits: Object.fromEntries(numbers) });
  },
};

/** Retries one node, or all that failed. If `limits.retries` forbids that, it offers to raise it. */
export async function retry(run, node) {
  const picture = await get(runPath(run, "/picture")).catch((error) => notify(error.message));
  if (!picture) return;
  const isMeant = (id) =>
    !node || id === node || id.startsWith(`${node}[`) || id.startsWith(`${node}/`);
  const capped = picture.out_of_retries.filter(isMeant);
  if (capped.length) {
    const cap = picture.run.limits.retries;
    const words = h(
      "p",
      `The limit is ${cap}, and these have reached it: `,
      codeList(capped.slice(0, 30)),
    );
    const content = [words, limitField("retries", cap + 1)];
    const said = await openDialog("Raise the limit on retries?", content, "Raise it");
    const limits = said && { retries: Number(said.retries) };
    if (!limits || !(await sendVerb(run, "limit", { limits, drive: false }))) return;
  }
  await confirmRerun(
    run,
    "retry",
    { nodes: node ? [node] : [] },
    `Retry ${node ?? "what failed"}?`,
  );
}

function limitField(name, value) {
  const input = h("input", { name, value, type: "number", step: "any", min: 0, required: true });
  return h("label", name === "time" ? "time, in seconds" : name, input);
}
