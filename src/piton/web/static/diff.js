// Parses git's unified diff into files, and lines that know their place in the old and new file.

const LINE_KINDS = [
  [/^diff /, "file"],
  [/^(\+\+\+ |--- |index )/, "meta"],
  [/^@@/, "hunk"],
  [/^\+/, "added"],
  [/^-/, "removed"],
];
const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@/;
const ESCAPES = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

/** A guess from the line alone, for a part of a diff that may begin anywhere. */
export const lineKind = (line) => LINE_KINDS.find(([start]) => start.test(line))?.[1];

/** Gives {files, notes}. `notes` are the lines that are not git's, such as that the diff is cut.
 *
 * A file is {path, added, removed, lines}. A line is {kind, text}, and a line of code also has
 * `side` and `number`: "old" and its old number if it was removed, or else "new" and its new one.
 */
export function parseDiff(text) {
  const [files, notes] = [[], []];
  let numbers = null;
  for (const line of text.split(/\r?\n/).filter(Boolean)) {
    const [file, hunk] = [files.at(-1), HUNK.exec(line)];
    const kind = numbers && { "+": "added", "-": "removed", " ": "context" }[line[0]];
    if (line.startsWith("diff --git ")) {
      files.push({ path: pathIn(line.slice(11)), added: 0, removed: 0, lines: [] });
      numbers = null;
    } else if (!file || line.startsWith("[")) {
      notes.push(line);
    } else if (hunk) {
      numbers = { old: Number(hunk[1]), new: Number(hunk[2]) };
      file.lines.push({ kind: "hunk", text: line });
    } else if (kind) {
      const side = kind === "removed" ? "old" : "new";
      file.lines.push({ kind, text: line.slice(1), side, number: numbers[side]++ });
      if (kind === "context") numbers.old++;
      else file[kind]++;
    } else if (lineKind(line) !== "meta") {
      if (line.startsWith("rename to ")) file.path = unquote(line.slice(10));
      file.lines.push({ kind: "meta", text: line });
    }
  }
  return { files, notes };
}

export const placeName = ({ path, side, number }) =>
  `${path}:${number}${side === "old" ? " (removed)" : ""}`;

/** The number that a line has in a newer diff: that of the nearest line with its text, or null. */
export function findLine(files, { path, side, number, text }) {
  const alike = files
    .flatMap((file) => (file.path === path ? file.lines : []))
    .filter((line) => line.side === side && line.text === text);
  const distance = (line) => Math.abs(line.number - number);
  return alike.toSorted((a, b) => distance(a) - distance(b))[0]?.number ?? null;
}

/** From `a/PATH b/PATH`. A path may hold spaces, but the two halves are equally long. */
const pathIn = (both) => unquote(both.slice(Math.ceil(both.length / 2))).slice(2);

/** Git quotes an unusual path as C does, with bytes in octal. */
function unquote(path) {
  if (!path.startsWith('"')) return path;
  const bytes = (run) => Uint8Array.from(run.slice(1).split("\\"), (one) => parseInt(one, 8));
  return path
    .slice(1, -1)
    .replace(/((?:\\[0-7]{3})+)|\\(.)/g, (_, run, sign) =>
      run ? new TextDecoder().decode(bytes(run)) : (ESCAPES[sign] ?? sign),
    );
}
