// Try: run code, and show each event as it comes.

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
let running = null; // The AbortController of the run in flight

function numberLines(badLine) {
  const line = (_text, place) => make("div", { className: place + 1 === badLine ? "bad" : "" }, `${place + 1}`);
  $("gutter").replaceChildren(...$("code").value.split("\n").map(line));
  $("gutter").scrollTop = $("code").scrollTop;
}

function markLine(found) {
  if (!found) return;
  numberLines(Number(found[1]));
  const marked = $("gutter").querySelector(".bad");
  if (marked) $("code").scrollTop = marked.offsetTop - $("gutter").offsetTop - 60;
}

function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",").at(-1).replace(/^data:$/, ""));
    reader.onerror = () => reject(new Refusal(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

async function requestBody() {
  const context = $("context").value.trim() || "null";
  try {
    JSON.parse(context);
  } catch (error) {
    throw new Refusal(`The context is not JSON: ${error.message}`);
  }
  const encoded = async (file) => ({ name: file.name, content: await base64Of(file) });
  const fields = {
    code: $("code").value,
    tools: ["*", ...[...$("writes").querySelectorAll(":checked")].map((box) => box.value)],
    files: await Promise.all([...$("files").files].map(encoded)),
  };
  // The context goes as it was typed, so that 1.0 stays a float.
  return `{"context":${context},${JSON.stringify(fields).slice(1)}`;
}

async function* linesOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let begun = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = begun + lines[0];
    begun = lines.pop();
    yield* lines;
  }
}

function fileView(file) {
  const address = (type) => `data:${type};base64,${file.content}`;
  return make(
    "div",
    { className: "stack" },
    PICTURES.includes(file.media_type) && make("img", { src: address(file.media_type), alt: file.name }),
    make("a", { href: address("application/octet-stream"), download: file.name }, file.name),
  );
}

const showEvent = {
  output({ stream, text }) {
    const last = $("events").lastElementChild;
    const pane = last?.matches(".output") ? last : $("events").appendChild(make("pre", { className: "output" }));
    pane.append(make("span", { className: stream }, text));
  },
  approval({ tool }) {
    const link = make("a", { href: "#approvals" }, "Open Approvals");
    const notice = make("p", { className: "notice warn asked" }, `${tool} waits for the owner. `, link);
    notice.dataset.tool = tool;
    $("events").append(notice);
  },
  tool_call(call) {
    const notices = [...$("events").querySelectorAll(".asked")];
    if (call.approval) notices.find((notice) => notice.dataset.tool === call.name)?.remove();
    $("events").append(callView(call));
  },
  reply(reply) {
    const outcome = reply.success ? "success" : reply.error_kind;
    $("verdict").replaceChildren(note(`${lasting(reply.execution_time)} `), badge(reply.success ? "good" : "bad", outcome));
    const parts = [
      reply.truncated.map((stream) => note(`${stream} was cut at its limit.`)),
      block(reply.traceback, "bad"),
      !reply.traceback?.includes(reply.error) && block(reply.error, "bad"),
      reply.return_value !== null && valueView(reply.return_value),
      reply.files.map(fileView),
      reply.files_omitted.map((file) => note(`${file.name} was left out: ${file.reason}`)),
    ];
    $("events").append(...parts.flat().filter((part) => part));
    markLine([...(reply.traceback ?? "").matchAll(/^ *File "<code>", line (\d+)/gm)].at(-1));
  },
};

async function run() {
  if (running) return;
  running = new AbortController();
  $("stop").disabled = false;
  $("events").replaceChildren();
  $("verdict").replaceChildren(badge("busy", "running"));
  $("verdict").scrollIntoView({ block: "nearest" });
  say($("try-problem"));
  numberLines();
  let event;
  try {
    const headers = { Accept: "application/x-ndjson" };
    const options = { method: "POST", headers, body: await requestBody(), signal: running.signal };
    for await (const line of linesOf(await ask("token", "execute", options))) {
      event = parse(line);
      showEvent[event.type]?.(event);
    }
    if (event?.type !== "reply") throw new Error("cut short");
  } catch (error) {
    const stopped = running.signal.aborted;
    const lost = event ? " The code had started." : "";
    $("verdict").replaceChildren(stopped ? badge("quiet", "stopped") : "");
    say($("try-problem"), stopped ? "" : explain(error) + lost);
    if (error.status === 400) markLine(error.message.match(/\bline (\d+)/i));
  } finally {
    running = null;
    $("stop").disabled = true;
    for (const notice of $("events").querySelectorAll(".asked")) notice.remove();
  }
}

screens.try = async () => {
  numberLines();
  try {
    const { tools } = await (await ask("token", "tools")).json();
    const writes = tools.filter((tool) => tool.effect === "write").map((tool) => tool.name);
    const box = (name) => make("label", { className: "choice" }, make("input", { type: "checkbox", value: name }), ` ${name}`);
    keepInStep($("writes").lastElementChild, writes, String, box);
    $("writes").hidden = !writes.length;
    say($("try-problem"));
  } catch (error) {
    say($("try-problem"), explain(error));
  }
};

$("program").onsubmit = (event) => {
  event.preventDefault();
  run();
};
$("program").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    $("program").requestSubmit();
  }
};
$("stop").onclick = () => running?.abort();
$("code").oninput = () => numberLines();
$("code").onscroll = () => ($("gutter").scrollTop = $("code").scrollTop);
$("examples").onchange = () => {
  const [chosen] = $("examples").selectedOptions;
  if (!chosen.value) return;
  $("code").value = chosen.value;
  $("context").value = chosen.dataset.context;
  numberLines();
};
