// One run's events as they come. Try and Programs each have a Result.

const STREAM_NAMES = { stdout: "The output", stderr: "Standard error" };
const cutNote = (stream) => note(`${STREAM_NAMES[stream]} was cut at its limit (MAX_OUTPUT_BYTES).`);
const isSentWrite = (call) => call.effect === "write" && call.outcome !== "refused";

async function* linesOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let begun = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = piece.value.split("\n");
    lines[0] = begun + lines[0];
    begun = lines.pop();
    yield* lines;
  }
}

function takeOut(list, tool) {
  [...list.children].find((child) => child.dataset.tool === tool)?.remove();
}

class Result {
  running = null; // The AbortController of the run in flight

  constructor(verdict, problem, events) {
    Object.assign(this, { verdict, problem, events });
  }

  // Sends the request and shows its events. Gives { reply }, or { error } once that has been shown.
  // `json` makes the body, `writes` are the tools that may change the house, and `hint` may add advice to a call.
  async follow(kind, path, { json, writes, dryRun, hint }) {
    const { signal } = (this.running = new AbortController());
    const requestId = `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
    const headers = { Accept: "application/x-ndjson", "X-Request-ID": requestId };
    Object.assign(this, { dryRun, hint });
    this.begin();
    try {
      const stream = await ask(kind, `${path}?sending`, { json: await json(), headers, signal });
      for await (const line of linesOf(stream)) {
        const event = parse(line);
        this.show[event.type]?.(event);
        if (event.type === "reply") return { reply: event };
      }
      throw new Error("The stream ended early");
    } catch (error) {
      fill(this.verdict, signal.aborted && badge("quiet", "stopped"));
      if (!signal.aborted) say(this.problem, explain(error));
      if (!(error instanceof Refusal) && !dryRun && writes.length) this.findWrites(requestId, writes);
      return { error };
    } finally {
      this.running = null;
      fill(this.asked);
      for (const left of this.sending.querySelectorAll(".busy")) left.replaceWith(badge("bad", "may have happened"));
    }
  }

  begin() {
    // An error comes first, and output and calls scroll in boxes, so that nothing pushes it out of sight.
    for (const part of ["top", "asked", "cuts", "calls", "sending", "value"]) this[part] = stack();
    this.output = make("pre", { className: "output scrolls", tabIndex: 0 });
    this.calls.classList.add("scrolls");
    fill(this.events, this.top, this.asked, this.output, this.cuts, this.calls, this.sending, this.value);
    fill(this.verdict, badge("busy", "running"));
    say(this.problem);
  }

  // The stream broke off, so only the service's record can say what the run sent.
  async findWrites(requestId, writes) {
    const { top, calls, sending } = this;
    const warning = `It may have changed the house through ${writes.join(", ")}. Look under Runs before you run it again.`;
    fill(top, notice("warn", warning));
    while (saved("admin") && top.isConnected) {
      await pause(1000);
      const runs = await read("admin", "runs?limit=20").catch((error) => (error instanceof Refusal ? [] : null));
      const past = runs?.find((one) => one.request_id === requestId);
      if (runs && !past) return;
      if (!past || isLive(past)) continue;
      const wrote = past.tool_calls.some(isSentWrite);
      fill(
        top,
        wrote ? notice("warn", "Before it ended, it sent the writes below.") : notice("quiet", "It sent no write."),
      );
      fill(
        calls,
        past.tool_calls.map((call) => callView(call)),
      );
      return fill(sending);
    }
  }

  show = {
    output: ({ stream, text, cut }) => {
      const pane = this.output;
      const atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 30;
      if (text) pane.append(make("span", { className: stream }, text));
      if (atEnd) pane.scrollTop = pane.scrollHeight;
      if (cut) this.cuts.append(cutNote(stream));
    },
    approval: ({ tool }) => {
      const link = make("a", { href: "#approvals" }, "Open Approvals");
      this.asked.appendChild(notice("warn", `${tool} waits for the owner. `, link)).dataset.tool = tool;
    },
    sending: ({ name }) => {
      takeOut(this.asked, name);
      this.sending.appendChild(row(make("code", {}, name), badge("busy", "sending"))).dataset.tool = name;
    },
    tool_call: (call) => {
      if (isSentWrite(call) || call.approval) takeOut(isSentWrite(call) ? this.sending : this.asked, call.name);
      this.calls.append(callView(call, this.dryRun));
      const advice = this.hint?.(call);
      if (advice && !this.top.textContent.includes(advice)) this.top.append(notice("warn", advice));
    },
    reply: (reply) => {
      const outcome = badge(reply.success ? "good" : "bad", reply.success ? "success" : reply.error_kind);
      fill(this.verdict, note(lasting(reply.execution_time)), reply.dry_run && badge("busy", "dry run"), outcome);
      const traceback = block(reply.traceback, "bad");
      const error = !reply.traceback?.includes(reply.error) && block(reply.error, "bad");
      const plan = reply.dry_run && [
        notice("busy", "This was a dry run. Nothing was changed."),
        planView(reply.planned),
      ];
      this.top.append(...present([error, traceback, notesView(reply.notes), plan]));
      if (traceback) traceback.scrollTop = traceback.scrollHeight;
      fill(this.cuts, reply.truncated.map(cutNote));
      fill(this.value, reply.return_value !== null && valueView(reply.return_value), filesView(reply));
    },
  };
}
