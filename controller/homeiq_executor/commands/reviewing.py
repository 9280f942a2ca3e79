"""What the terminal shows of a program, above all before the owner approves it."""

import difflib
import re
from collections.abc import Iterator

from homeiq_executor.commands import programfile, showing
from homeiq_executor.display import visible
from homeiq_executor.schemas import ExecuteReply, Program, ProgramSummary, ProgramVersion


def heading(program: Program, version: ProgramVersion) -> str:
    status = "proposed" if version is program.proposal else program.status
    return visible(f"{program.name}, {status}, by {version.by} at {version.time}: {version.sha256}")


def summary(program: ProgramSummary) -> str:
    waits = f"; a proposal by {program.proposal.by} waits" if program.proposal else ""
    problem = f"; {program.problem}" if program.problem else ""
    lines = [f"{program.name}  {program.status}, {program.sha256[:12]}{waits}{problem}"]
    lines += [program.description, *running(program)]
    if last := program.last_run:
        lines.append(f"Last run at {last.time}: {last.error or last.outcome}")
    return "\n    ".join(map(visible, lines))


def running(program: ProgramSummary) -> Iterator[str]:
    """What makes the program run, and whether that is armed."""
    yield from (f"Runs: {line}" for line in (program.when_text or "").splitlines())
    if program.why_not_armed:
        yield f"Not armed: {program.why_not_armed}"
    if program.next_wake:
        yield f"Wakes at {program.next_wake}"


def for_review(program: Program, version: ProgramVersion) -> str:
    """Show a version as a diff against the active one.

    Every line of the file gets a prefix, so that code cannot imitate this command's own output.
    """
    new = programfile.write(version.model_dump()).split("\n")
    old = programfile.write(program.active.model_dump()).split("\n") if program.active else []
    lines = [heading(program, version)]
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(
        a=old, b=new
    ).get_opcodes():
        if change != "equal":
            lines += [f"- {line}" for line in old[start:end]]
        mark = "|" if change == "equal" else "+"
        lines += [f"{mark} {line}" for line in new[new_start:new_end]]
    if program.problem:
        lines.append(f"It was stopped: {program.problem}")
    lines.append(f"Its tools: {', '.join(version.tools) or 'none'}")
    lines.append(f"Of those, these write: {', '.join(version.writes) or 'none'}")
    lines += [f"Runs by itself: {line}" for line in (version.when_text or "").splitlines()]
    lines += [] if version.when else ["Nothing makes it run by itself."]
    lines += [f"Uses without asking: {visible(one)}" for one in version.allow_text]
    return escaped("\n".join(lines))


def trial(reply: ExecuteReply) -> str:
    """The outcome of a dry run with a sample trigger, with one line for each fact."""
    lines = [
        f"would call {call.name} with {showing.as_json_line(call.arguments)}"
        + (", after approval" if call.needs_approval else "")
        for call in reply.planned
    ]
    lines += [f"failed: {reply.error}"] if reply.error else []
    lines = lines or ["would change nothing, as the house is now"]
    lines += [f"notes: {note}" for note in reply.notes]
    return "\n".join(visible(f"A dry run with a sample trigger {line}") for line in lines)


def escaped(text: str) -> str:
    return re.sub(r"[^\n\t]+", lambda found: visible(found[0]), text)
