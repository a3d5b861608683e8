// An input is a SKILL.md.
#include <algorithm>
#include <string>

#include <google/protobuf/util/message_differencer.h>

#include "common/base/json.h"
#include "common/base/proto.h"
#include "common/skill/frontmatter.h"
#include "common/skill/frontmatter_syntax.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/safe_path.h"

namespace deft {
namespace {

SkillReading Read(std::string_view bytes, Reading reading = Reading::kLenient) {
  return ReadFrontmatter(bytes, reading, "SKILL.md", "");
}

bool Same(const v1::Frontmatter& a, const v1::Frontmatter& b) {
  return google::protobuf::util::MessageDifferencer::Equals(a, b);
}

// The same fields and the same faults, whatever weight each fault has.
bool Same(const SkillReading& a, const SkillReading& b) {
  const auto same_fault = [](const v1::Diagnostic& x, const v1::Diagnostic& y) {
    return x.code() == y.code() && x.line() == y.line() && x.cause() == y.cause();
  };
  return Same(a.frontmatter, b.frontmatter) &&
         std::ranges::equal(a.diagnostics, b.diagnostics, same_fault);
}

// `text` in YAML's double quotes, where \xNN is the character U+00NN.
std::string YamlString(std::string_view text) {
  const std::string escaped = EscapeControls(ReplaceAll(text, "\\", "\\x5C"));
  return fmt::format("\"{}\"", ReplaceAll(ReplaceAll(escaped, "\\xc2", ""), "\"", "\\\""));
}

void CheckLoaded(std::string_view bytes, const SkillReading& loaded) {
  const v1::Frontmatter& fields = loaded.frontmatter;
  CHECK(IsSafePath(fields.name()) && fields.name().find('/') == std::string::npos);
  CHECK(!fields.description().empty() && CountCharacters(fields.description()) <= 1024);
  CHECK(CountCharacters(fields.compatibility()) <= 500);

  v1::Frontmatter received;
  CHECK(received.ParseFromString(fields.SerializeAsString()) && Same(received, fields));
  CHECK(ParseJson(ToJson(fields)).ok());

  const SkillReading rewritten =
      Read(fmt::format("---\nname: {}\ndescription: {}\n---\n", YamlString(fields.name()),
                       YamlString(fields.description())));
  CHECK(rewritten.ok() && rewritten.frontmatter.name() == fields.name());
  CHECK(rewritten.frontmatter.description() == Trim(fields.description()));

  // The body starts where the frontmatter ends: all before it is needed, and none of it is.
  const std::string_view head = bytes.substr(0, bytes.size() - BodyOf(bytes).size());
  CHECK(Same(Read(fmt::format("{}\nname: other\n---\n", head)), loaded));
  CHECK(!Read(head.substr(0, head.rfind('-'))).ok());
}

void CheckFrontmatter(std::string_view bytes) {
  const SkillReading lenient = Read(bytes);
  CHECK(Same(Read(bytes, Reading::kStrict), lenient));

  const size_t lines = 1 + std::ranges::count(bytes, '\n') + std::ranges::count(bytes, '\r');
  for (const v1::Diagnostic& diagnostic : lenient.diagnostics) {
    CHECK(diagnostic.line() >= 1 && diagnostic.line() <= lines);
    CHECK(!diagnostic.cause().empty() && IsPrintable(FormatDiagnostic(diagnostic)));
  }
  if (!FindNonText(bytes) && bytes.find('\r') == std::string_view::npos) {
    CHECK(Same(Read(ReplaceAll(bytes, "\n", "\r\n")), lenient));
  }
  if (lenient.ok()) CheckLoaded(bytes, lenient);
}

}  // namespace
}  // namespace deft

DEFT_FUZZ(deft::CheckFrontmatter)
