// The candidates of a `best_of`, side by side, and why one of them won.
import { codeList, definitions, empty, enlargeButton, h, needsRedraw, put } from "./dom.js";
import { FileView } from "./file-view.js";
import { asText, bytes, count, elapsed, money } from "./format.js";
import { link } from "./route.js";

const MAX_FILES = 8;

export class Candidates {
  element = h("section.candidates", { "aria-label": "Candidates" });
  #run;
  #comparison;
  #columns = h("div.columns");
  #enlarge = enlargeButton(this.element, "Compare the patches", () => this.#drawColumns());

  constructor(run) {
    this.#run = run;
  }

  show(comparison) {
    if (!needsRedraw(this.element, comparison)) return this;
    this.#comparison = comparison;
    const { candidates, winner, why, gate_said: said } = comparison;
    const won = candidates.find(({ node }) => node.id === winner);
    const title = won ? `Candidate ${won.number} won: ${why}.` : "Candidates";
    put(
      this.element,
      h("header", h("b", title), this.#enlarge),
      said && h("p", said),
      this.#columns,
    );
    this.#drawColumns();
    return this;
  }

  #drawColumns() {
    put(
      this.#columns,
      this.#comparison.candidates.map((one) => this.#column(one)),
    );
  }

  #column({ number, agent, node }) {
    const won = node.id === this.#comparison.winner;
    // The node's panel would open behind the enlarged view.
    const onclick = () => this.element.matches(".large") && this.#enlarge.click();
    const name = h(
      "a",
      { href: link({ run: this.#run, node: node.id }), onclick },
      `Candidate ${number}`,
    );
    const badge = h("span.badge", { "data-status": node.status }, won ? "won" : node.status);
    return h(
      won ? "div.candidate.won" : "div.candidate",
      h(
        "div",
        h("header", name, badge),
        facts(agent, node),
        node.failure && h("p.failure", node.failure.message),
      ),
      this.element.matches(".large") && h("div", this.#work(node)),
    );
  }

  #work({ output, ref, changes }) {
    const said = ref ? ref.summary : output;
    return [
      said && h("pre.said", { tabindex: 0 }, asText(said)),
      changes?.patch
        ? new FileView(this.#run, changes.patch.path, "Patch", { isDiff: true }).element
        : empty("It changed no file."),
    ].filter(Boolean);
  }
}

function facts(agent, node) {
  const { files = [], patch } = node.changes ?? {};
  const checks = node.evidence?.filter(({ kind }) => kind === "check") ?? [];
  const more = files.length > MAX_FILES && `and ${count(files.length - MAX_FILES)} more`;
  const all = {
    Agent: agent,
    Model: node.model,
    Score: node.score?.toString(),
    Checks:
      checks.length &&
      `${checks.filter((one) => !one.exit_code).length} of ${checks.length} passed`,
    Patch: patch && bytes(patch.size),
    Time: elapsed(node, null),
    Cost: node.cost_usd && money(node.cost_usd),
    Files: files.length && [codeList(files.slice(0, MAX_FILES)), more],
  };
  return definitions(
    "dl",
    Object.entries(all).filter(([, value]) => value),
  );
}
