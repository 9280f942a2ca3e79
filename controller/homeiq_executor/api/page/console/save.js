// The dialog behind "Save as a program", in Try and in Runs.

let codeToSave;

function typeOf(value) {
  if (Array.isArray(value)) return "array";
  return isRaw(value) ? "number" : value === null ? undefined : typeof value;
}

// Each key of the context becomes an argument, whose default is the value that was tried.
function schemaFor(context) {
  const entries = Object.entries(isObject(context) ? context : {});
  const properties = Object.fromEntries(
    entries.map(([name, value]) => [name, { type: typeOf(value), default: value }]),
  );
  return entries.length ? JSON.stringify({ properties }, null, 2) : "";
}

async function offerToSave({ code, calls, context, description }) {
  const { tools } = await read("token", "tools").catch(() => ({ tools: [] }));
  const called = calls.filter((call) => call.effect);
  const effects = new Map([...called, ...tools].map(({ name, effect }) => [name, effect]));
  const named = new Set([...called.map((call) => call.name), ...(code.match(/[\w.]+/g) ?? [])]);
  const used = [...effects].filter(([name]) => named.has(name));
  codeToSave = code;
  $("save-form").reset();
  $("save-description").value = description ?? "";
  $("save-input").value = schemaFor(context);
  fill($("save-code"), codeView(code));
  fill(
    $("save-tools"),
    used.map(([name, effect]) => tickView(name, true, effect === "write" && badge("warn", "writes"))),
  );
  $("save-submit").textContent = bestToken() === "admin" ? "Save and approve" : "Propose to the owner";
  say($("save-problem"));
  $("save").showModal();
}

async function saveProgram() {
  const name = $("save-name").value;
  const schema = $("save-input").value.trim();
  const json = {
    code: codeToSave,
    description: $("save-description").value,
    input: schema ? parseTyped(schema, "The schema") : undefined,
    tools: [...new Set([...tickedIn($("save-tools")), ...present($("save-more").value.split(/[\s,]+/))])],
  };
  const exists = (await fetchPrograms()).some((program) => program.name === name);
  if (exists && !confirm(`There is a program ${name} already. Save this as its new version?`)) return;
  await ask(bestToken(), `programs/${name}`, { method: "PUT", json });
  $("save").close();
  location.hash = `programs/${name}`;
}

$("save-form").onsubmit = async (event) => {
  event.preventDefault();
  $("save-submit").disabled = true;
  await reporting($("save-problem"), saveProgram);
  $("save-submit").disabled = false;
};
$("save-cancel").onclick = () => $("save").close();
