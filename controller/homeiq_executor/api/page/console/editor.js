// The Try screen's code, context and files. The code and context survive a reload, and replaced
// code can be restored with Undo.

const MOST_EARLIER = 10;
// `typed` says that the draft has changed since it was loaded. `earlier` holds typed drafts that were replaced.
const draft = JSON.parse(sessionStorage.getItem("draft")) ?? { code: "", context: "", typed: false, earlier: [] };
const inputFiles = new Map(); // By name

function numberLines(badLine) {
  const line = (_text, place) => make("div", { className: place + 1 === badLine ? "bad" : "" }, `${place + 1}`);
  fill($("gutter"), $("code").value.split("\n").map(line));
  $("gutter").scrollTop = $("code").scrollTop;
}

function markLine(found) {
  if (!found) return;
  numberLines(Number(found[1]));
  const marked = $("gutter").querySelector(".bad");
  if (marked) $("code").scrollTop = marked.offsetTop - $("gutter").offsetTop - 60;
}

function keepDraft(typed) {
  Object.assign(draft, { code: $("code").value, context: $("context").value, typed });
  draft.earlier = draft.earlier.slice(-MOST_EARLIER);
  $("undo").hidden = !draft.earlier.length;
  numberLines();
  try {
    sessionStorage.setItem("draft", JSON.stringify(draft));
    say($("draft-problem"));
  } catch {
    say($("draft-problem"), "This is too large for the browser to keep, so a reload will lose the latest changes.");
  }
}

const typedDraft = () =>
  draft.typed && draft.code + draft.context ? [{ code: draft.code, context: draft.context }] : [];

function showDraft({ code, context }, typed) {
  $("code").value = code;
  $("context").value = context;
  keepDraft(typed);
}

function openInTry(code, context = "") {
  draft.earlier.push(...typedDraft());
  showDraft({ code, context }, false);
  // The write permissions were granted to the previous code.
  for (const tick of $("writes").querySelectorAll("input")) tick.checked = false;
  location.hash = "try";
}

function showInputFiles() {
  const fileView = (name) => {
    const remove = button("quiet plain", "×", () => inputFiles.delete(name) && showInputFiles());
    remove.ariaLabel = `Remove ${name}`;
    return make("span", { className: "choice" }, name, remove);
  };
  fill($("file-list"), [...inputFiles.keys()].map(fileView));
}

function encodedFile(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({
        name: file.name,
        content: reader.result
          .split(",")
          .at(-1)
          .replace(/^data:$/, ""),
      });
    reader.onerror = () => reject(new Refusal(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

$("code").oninput = $("context").oninput = () => keepDraft(true);
$("code").onscroll = () => ($("gutter").scrollTop = $("code").scrollTop);
$("examples").onchange = () => {
  const [chosen] = $("examples").selectedOptions;
  if (chosen.value) openInTry(chosen.value, chosen.dataset.context);
  $("examples").value = "";
};
$("undo").onclick = () => {
  const last = draft.earlier.pop();
  draft.earlier.unshift(...typedDraft());
  showDraft(last, true);
};
$("add-files").onclick = () => $("files").click();
$("files").onchange = () => {
  for (const file of $("files").files) inputFiles.set(file.name, file);
  $("files").value = "";
  showInputFiles();
};
showDraft(draft, draft.typed);
