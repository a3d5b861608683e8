"""A scripted stand-in for a model that is asked to summarise sales. It is not a model.

It knows the steps and no figure: the skill's path comes from the prompt, the other paths and the
command from SKILL.md, the layout from the template, and the numbers from the script's output.

Run as a module, it serves on a free port and prints its URL.
"""

import json
import re

from tests.support.scripted_model import ScriptedModel, call, say


def next_step(request):
    system, *messages = request["messages"]
    asked = max(i for i, message in enumerate(messages) if message["role"] == "user")
    results = [message["content"] for message in messages[asked:] if message["role"] == "tool"]
    skill = re.search(r'<skill name="sales-summary" path="([^"]+)"', system["content"])
    csv = re.search(r"/workspace/\S+\.csv", messages[asked]["content"])
    if not skill or not csv:
        return say("This scripted test double needs the sales-summary skill and a CSV's path.")
    if not results:
        return call("read_file", file_path=skill[1])
    if results[-1].startswith("Error:"):
        return say(f"I could not go on. {results[-1]}")

    instructions = results[0]
    to_read = re.findall(r"Read `([^`]+)`", instructions)
    if len(results) <= len(to_read):
        return call("read_file", file_path=to_read[len(results) - 1])
    if len(results) == len(to_read) + 1:
        command = re.search(r"python3 .*", instructions)[0]
        return call("execute", command=command.replace("/workspace/FILE.csv", csv[0]))

    *_, numbered_template, output = results
    if not output.endswith("[Exit code 0]"):
        return say(f"The script failed, so I have no figures.\n{output}")
    template = re.sub(r"(?m)^ *\d+  ", "", numbered_template)
    return say(template.format(file=csv[0], **json.loads(output.splitlines()[0])))


if __name__ == "__main__":
    server = ScriptedModel(next_step)
    print(server.base_url, flush=True)
    server.serve_forever()
