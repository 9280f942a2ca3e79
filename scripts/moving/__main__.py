"""`decide TARGET [OPTIONS]` prints a plan. `PLAN TARGET PLAYBOOK...` then carries it out."""

import signal
import sys

from homeiq_executor.errors import SetupError
from moving import deciding, plans


def main(step: str, target: str, *rest: str) -> int:
    if step == "decide":
        print(deciding.decide(target, set(rest)))
        return 0
    # These end the playbook by an exception, so that what it has done so far is still recorded.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    return {"take": plans.take, "leave": plans.leave, "return": plans.bring_back}[step](
        target, rest
    )


try:
    sys.exit(main(*sys.argv[1:]))
except SetupError as error:
    print(f"scripts/deploy: {error}", file=sys.stderr)
    sys.exit(2)
except KeyboardInterrupt:
    sys.exit(130)
