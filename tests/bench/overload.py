"""What an agent does with far more runs than `max_runs`. The model is a scripted test double."""

import collections
import statistics

from tests.bench.compare.contenders import Deft
from tests.bench.compare.meters import ANSWER, Model, load, peak_mib
from tests.support import protos

MAX_RUNS, AT_ONCE, CALLS, ROUNDS = 500, 2_000, 20_000, 20


def main():
    with Model() as model, Deft(model, None) as deft:
        deft.stack.restart("agent", changes={"agent_service": {"max_runs": MAX_RUNS}})
        agent = [deft.stack.processes["agent"].pid]
        model.follow(delay_ms=2000)
        request = protos.agent.RunRequest(message="Go on.")
        for _ in range(ROUNDS):
            target = deft.stack.address("agent"), deft.user.token, "AgentService/Run"
            outcome = load(*target, [request], CALLS, AT_ONCE, expect=ANSWER)
            refusals = collections.Counter(outcome["failures"])
            print(
                f"{CALLS - refusals.total()} of {CALLS} calls ran, in {outcome['seconds']:.1f} s; "
                f"median {statistics.median(outcome['ms']):.0f} ms; "
                f"peak memory {peak_mib(agent):.0f} MiB; refused: {dict(refusals)}"
            )


if __name__ == "__main__":
    main()
