// `deft skill new`.
#include "cli/skill/commands.h"
#include "cli/terminal.h"
#include "common/base/host_file.h"
#include "common/base/json.h"
#include "common/skill/frontmatter.h"

namespace deft::cli {
namespace {

constexpr std::string_view kDescription =
    "Counts the lines and words of text files. Use when the user asks how long a document is.";

constexpr std::string_view kInstructions = R"(---
name: {}
description: {}
metadata:
  requires-programs: python3
---

1. Run `python3 {{baseDir}}/scripts/count.py FILE...`. It prints a line of JSON for each file.
2. Answer in the form that [the reference](references/format.md) gives.
)";

constexpr std::string_view kReference = R"(# The form of an answer

Give one line for each file: its name, its lines and its words. Then give the totals.
)";

constexpr std::string_view kScript = R"(#!/usr/bin/env python3
"""Prints the lines and words of each file named."""

import json
import sys
from pathlib import Path

for name in sys.argv[1:]:
    text = Path(name).read_text(encoding="utf-8")
    print(json.dumps({"file": name, "lines": len(text.splitlines()), "words": len(text.split())}))
)";

constexpr std::string_view kTest = R"(import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).parent.parent / "scripts" / "count.py"


class CountTest(unittest.TestCase):
    def test_counts_lines_and_words(self):
        with tempfile.TemporaryDirectory() as folder:
            sample = Path(folder, "sample.txt")
            sample.write_text("one two\nthree\n")
            report = json.loads(subprocess.check_output([sys.executable, SCRIPT, sample]))
        self.assertEqual((report["lines"], report["words"]), (2, 3))
)";

constexpr std::string_view kCases =
    R"(# `deft eval` runs each case on an agent, with the skill and without it.
cases:
  - name: length
    prompt: How long is /workspace/notes.md?
    activates: true
    files: {notes.md: references/format.md}
    checks:
      - matches: '\b23\b'
  - name: weather
    prompt: Will it rain in Lisbon tomorrow?
    activates: false
)";

}  // namespace

StatusOr<int> NewSkill(const SkillOptions& options) {
  const fs::path folder = (fs::path(options.paths.front()) / "").lexically_normal().parent_path();
  const std::string name = folder.filename();
  const std::string instructions =
      fmt::format(kInstructions, JsonString(name),
                  JsonString(options.description.empty() ? kDescription : options.description));
  const SkillReading reading = ReadFrontmatter(instructions, Reading::kStrict, "SKILL.md", name);
  for (const v1::Diagnostic& diagnostic : reading.diagnostics) {
    if (IsError(diagnostic))
      return InvalidArgument("{}. {}", diagnostic.cause(), diagnostic.remedy());
  }
  if (fs::exists(folder) && !fs::is_empty(folder))
    return AlreadyExists("{} is there already", folder.string());

  for (const auto& [path, content] :
       {std::pair<std::string_view, std::string_view>{"SKILL.md", instructions},
        {"evals/cases.yaml", kCases},
        {"references/format.md", kReference},
        {"scripts/count.py", kScript},
        {"tests/test_count.py", kTest}}) {
    RETURN_IF_ERROR(MakeHostFolder((folder / path).parent_path()));
    RETURN_IF_ERROR(WriteHostFile(folder / path, content, content.starts_with("#!") ? 0755 : 0644));
    PrintLine((folder / path).native());
  }
  PrintNote(
      "This is a small working skill, for you to rewrite. A model chooses it by its description "
      "alone, so say there what it does and when to use it.");
  return kSuccess;
}

}  // namespace deft::cli
