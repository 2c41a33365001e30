// Dialogs, error notices, and sending a verb such as "pause" to the server.
import { post, runPath } from "./api.js";
import { codeList, h } from "./dom.js";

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
export async function sendVerb(run, verb, body, reword = (text) => text) {
  notices.replaceChildren();
  try {
    const outcome = await post(runPath(run, `/${verb}`), body);
    outcome.warnings.forEach(notify);
    return outcome;
  } catch (error) {
    notify(`Could not ${verb}: ${reword(error.message)}`);
    return null;
  }
}

/** A dialog. Gives the values of the named fields in `content`, or null if it is dismissed. */
export function openDialog(title, content, yes, danger = false) {
  const back = h(
    "button",
    { type: "button", onclick: (event) => close(event, "") },
    yes ? "Go back" : "Close",
  );
  const form = h(
    "form",
    { onsubmit: (event) => close(event, "yes") },
    h("h2", title),
    content,
    h("div.buttons", back, yes && h(danger ? "button.danger" : "button.primary", yes)),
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
export async function confirmRerun(run, verb, body, title) {
  const preview = await sendVerb(run, verb, { ...body, dry_run: true });
  if (!preview) return;
  const again = Object.keys(preview.effect.rerun);
  if (!again.length) return notify("There is nothing to run again.");
  const more = again.length > 30 && ` and ${again.length - 30} more`;
  const content = h("p", "These run again: ", codeList(again.slice(0, 30)), more);
  if (await openDialog(title, content, "Run again")) await sendVerb(run, verb, body);
}
