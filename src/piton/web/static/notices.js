// Asking before a grave step, and saying what came of one.
import { ofRun, post } from "./api.js";
import { h } from "./dom.js";

export const notices = h("div.notices", { role: "alert" });

export function notify(text) {
  const notice = h(
    "div.notice",
    h("p", text),
    h("button.quiet", { onclick: () => notice.remove() }, "Dismiss"),
  );
  notices.append(notice);
}

/** Sends a verb. Gives its outcome, or null once the reason for a refusal has been shown. */
export async function decide(run, verb, body) {
  notices.replaceChildren();
  try {
    const outcome = await post(ofRun(run, `/${verb}`), body);
    outcome.warnings.forEach(notify);
    return outcome;
  } catch (error) {
    notify(`Could not ${verb}: ${error.message}`);
    return null;
  }
}

/** A dialog. Gives the values of the named fields in `content`, or null if it is dismissed. */
export function ask(title, content, yes, grave = false) {
  const form = h(
    "form",
    { onsubmit: (event) => close(event, "yes") },
    h("h2", title),
    content,
    h(
      "div.buttons",
      h(
        "button",
        { type: "button", onclick: (event) => close(event, "") },
        yes ? "Go back" : "Close",
      ),
      yes && h(grave ? "button.grave" : "button.primary", yes),
    ),
  );
  const dialog = h("dialog", { "aria-label": title }, form);
  function close(event, answer) {
    event.preventDefault();
    dialog.close(answer);
  }
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((answer) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      answer(dialog.returnValue ? Object.fromEntries(new FormData(form)) : null);
    });
  });
}

/** A retry or a rewind, after showing what it would run again. */
export async function rework(run, verb, body, title) {
  const foreseen = await decide(run, verb, { ...body, dry_run: true });
  if (!foreseen) return;
  const again = Object.keys(foreseen.effect.rerun);
  if (!again.length) return notify("There is nothing to run again.");
  const more = again.length > 30 && ` and ${again.length - 30} more`;
  const content = h(
    "p",
    "These run again: ",
    again.slice(0, 30).map((id) => [h("code", id), " "]),
    more,
  );
  if (await ask(title, content, "Run again")) await decide(run, verb, body);
}
