// The Try screen's code, context and files. They outlive a reload, and replaced code can be brought back.

import { $, button, fill, link, make, say } from "./dom.js";
import { Refusal, keep, kept } from "./json.js";

const MOST_EARLIER = 10;
const MOST_KEPT_FILE_CHARS = 2e6; // The browser has room for about 5 million in all.
const [code, context] = [$("code", HTMLTextAreaElement), $("context", HTMLTextAreaElement)];
const [gutter, chooser, undo] = [$("gutter", HTMLElement), $("files", HTMLInputElement), $("undo", HTMLElement)];
/** @type {{draft: Draft, typed: boolean, earlier: Draft[]}} `earlier` holds typed drafts that were replaced. */
let { draft, typed, earlier } = kept("editor") ?? { draft: { code: "", context: "" }, typed: false, earlier: [] };
/** @type {Map<string, string | null>} Each file as Base64, or null if it must be added again */
const files = new Map(kept("files"));
let reading = Promise.resolve();

export const currentDraft = () => draft;

/** Numbers the lines, and marks one. */
export function numberLines(badLine = 0) {
  const lines = code.value
    .split("\n")
    .map((_text, place) => make("div", { className: place + 1 === badLine ? "bad" : "" }, `${place + 1}`));
  fill(gutter, lines);
  if (lines[badLine - 1]) code.scrollTop = lines[badLine - 1].offsetTop - gutter.offsetTop - 60;
  gutter.scrollTop = code.scrollTop;
}

/** @param {Draft} next @param {boolean} isTyped */
function show(next, isTyped) {
  [draft, typed, earlier] = [next, isTyped, earlier.slice(-MOST_EARLIER)];
  if (code.value !== draft.code) code.value = draft.code;
  if (context.value !== draft.context) context.value = draft.context;
  undo.hidden = !earlier.length;
  fill(
    $("editing", HTMLElement),
    draft.program && ["of the program ", link(`programs/${draft.program.name}`, draft.program.name)],
  );
  numberLines();
  const fits = keep("editor", { draft, typed, earlier });
  say(
    $("draft-problem", HTMLElement),
    fits ? "" : "This is too large for the browser to keep, so a reload will lose the latest changes.",
  );
}

const typedDraft = () => (typed && draft.code + draft.context ? [draft] : []);

/** @param {Draft} next @param {boolean} isTyped */
function replace(next, isTyped) {
  show(next, isTyped);
  sessionStorage.removeItem("save");
  // The ticks were given to the previous code.
  for (const tick of writes.querySelectorAll("input")) tick.checked = false;
}
const writes = $("writes", HTMLElement);

/** @param {Draft} next */
export function openInTry(next) {
  earlier.push(...typedDraft());
  replace(next, false);
  location.hash = "try";
  code.focus();
}

function showFiles() {
  const views = [...files].map(([name, content]) => {
    const remove = button("quiet plain", "×", () => files.delete(name) && showFiles());
    remove.ariaLabel = `Remove ${name}`;
    return make(
      "span",
      { className: "choice" },
      name,
      content === null && make("span", { className: "cause" }, "is lost: add it again"),
      remove,
    );
  });
  fill($("file-list", HTMLElement), views);
  if (!keep("files", [...files], MOST_KEPT_FILE_CHARS))
    keep(
      "files",
      [...files.keys()].map((name) => [name, null]),
    );
}

/** @param {File} file @returns {Promise<string | null>} */
function base64(file) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(reader.error ? null : String(reader.result).replace(/^data:(.*,)?/, ""));
    reader.readAsDataURL(file);
  });
}

export async function inputFiles() {
  await reading;
  return [...files].map(([name, content]) => {
    if (content === null) throw new Refusal(`The browser no longer has ${name}. Add it again, or remove it.`);
    return { name, content };
  });
}

code.oninput = context.oninput = () => show({ ...draft, code: code.value, context: context.value }, true);
code.onscroll = () => (gutter.scrollTop = code.scrollTop);
for (const example of $("examples", HTMLElement).querySelectorAll("button")) {
  example.onclick = () => openInTry({ code: example.value, context: example.dataset.context ?? "" });
}
undo.onclick = () => {
  const last = earlier.pop() ?? draft;
  earlier.unshift(...typedDraft());
  replace(last, true);
  code.focus();
};
$("add-files", HTMLElement).onclick = () => chooser.click();
chooser.onchange = () => {
  const chosen = [...(chooser.files ?? [])];
  chooser.value = "";
  reading = reading.then(async () => {
    for (const file of chosen) files.set(file.name, await base64(file));
    showFiles();
  });
};
show(draft, typed);
showFiles();
