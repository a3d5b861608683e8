#include "common/skill/frontmatter.h"

#include <array>
#include <optional>

#include <fmt/format.h>
#include <re2/re2.h>

#include "common/base/proto.h"
#include "common/base/text.h"
#include "common/files/path.h"
#include "common/skill/frontmatter_syntax.h"

namespace deft {
namespace {

constexpr size_t kMaxNameCharacters = 64;
constexpr size_t kMaxDescriptionCharacters = 1024;
constexpr size_t kMaxCompatibilityCharacters = 500;
constexpr std::array<std::string_view, 6> kStandardKeys = {
    "name", "description", "license", "compatibility", "metadata", "allowed-tools"};

// Protobuf's JSON printer gives up at about 30 levels of values, which is fewer than YAML may have.
constexpr int kMaxValueDepth = 16;

google::protobuf::Value ToValue(const YamlNode& node, int depth = 0) {
  google::protobuf::Value value;
  if (node.is_scalar()) {
    value.set_string_value(node.text);
  } else if (depth == kMaxValueDepth) {
    value.set_string_value(ToJson(ToValue(node)));
  } else if (node.is_list()) {
    auto& list = *value.mutable_list_value();
    for (const YamlNode& item : node.children) *list.add_values() = ToValue(item, depth + 1);
  } else {
    auto& fields = *value.mutable_struct_value()->mutable_fields();
    for (const YamlNode& member : node.children) fields[member.key] = ToValue(member, depth + 1);
  }
  return value;
}

// The node of a field that must be text, and not blank.
const YamlNode* RequiredText(const YamlNode& root, std::string_view key, std::string_view meaning,
                             Findings& findings) {
  const YamlNode* node = root.Find(key);
  const std::string remedy = fmt::format("Write {}: and, on the same line, {}", key, meaning);
  if (node == nullptr) {
    findings.Unusable({"missing-field", 1, fmt::format("there is no {}", key), remedy});
  } else if (!node->is_scalar()) {
    findings.Unusable({"not-text", node->line, fmt::format("the {} is not text", key), remedy});
  } else if (Trim(node->text).empty()) {
    findings.Unusable({"empty-field", node->line, fmt::format("the {} is empty", key), remedy});
  } else if (node->is_null) {
    findings.Unloadable({"empty-field", node->line, fmt::format("the {} is null", key), remedy});
  } else {
    return node;
  }
  return nullptr;
}

// The trimmed text of `node`, cut to `limit` characters.
std::string Bounded(const YamlNode& node, size_t limit, std::string_view code, Findings& findings) {
  if (const size_t length = CountCharacters(node.text); length > limit) {
    findings.Nonstandard({code, node.line,
                          fmt::format("the {} has {} characters, and is cut to the limit of {}",
                                      node.key, length, limit),
                          "Shorten it, and move the detail into the body"});
  }
  return std::string(FirstCharacters(Trim(node.text), limit));
}

std::string ReadName(const YamlNode& node, std::string_view folder, Findings& findings) {
  const std::string_view written = Trim(node.text);
  const std::string name = NormalizeNfkc(written);
  const auto breaks = [&](std::string_view code, std::string_view fault, std::string remedy) {
    findings.Nonstandard(
        {code, node.line, fmt::format("the name {} {}", Quote(written), fault), std::move(remedy)});
  };

  static const RE2 kAllowed(R"([\pL\pN-]+)");
  if (CountCharacters(name) > kMaxNameCharacters) {
    breaks("name-too-long", "is over the limit of 64 characters", "Shorten it");
  }
  if (name != ToLower(name)) breaks("name-case", "has capitals", "Write it in lower case");
  if (name.starts_with('-') || name.ends_with('-') || name.find("--") != std::string::npos) {
    breaks("name-hyphens", "has a leading, trailing or doubled hyphen",
           "Use single hyphens between words");
  }
  if (!RE2::FullMatch(name, kAllowed)) {
    breaks("name-characters", "holds more than letters, digits and hyphens",
           "Replace the others with hyphens");
  }
  if (!folder.empty() && NormalizeNfkc(folder) != name) {
    breaks("name-mismatch", fmt::format("differs from its folder's, {}", Quote(folder)),
           "Rename one to match the other");
  }
  if (const Status usable = CheckFileName(written); !usable.ok()) {
    findings.Unloadable({"name-unusable", node.line,
                         fmt::format("the name cannot be a folder's: {}", MessageOf(usable)),
                         "Use lower-case letters, digits and hyphens"});
  }
  return std::string(written);
}

void ReadMetadata(const YamlNode& node, v1::Frontmatter& frontmatter, Findings& findings) {
  if (!node.is_map()) {
    findings.Advice({"metadata-not-map", node.line, "metadata is not a map, and is left out",
                     "Write indented key: value lines under it"});
    return;
  }
  *frontmatter.mutable_metadata() = ToValue(node).struct_value();
  const auto nested = std::ranges::find_if_not(node.children, &YamlNode::is_scalar);
  if (nested != node.children.end()) {
    findings.Advice({"nested-metadata", nested->line,
                     fmt::format("the metadata key {} holds more than text, which is kept here but "
                                 "not by every host",
                                 Quote(nested->key)),
                     "Use text values only"});
  }
}

// The value of allowed-tools as one text. In brackets, YAML has split "Bash(a, b)" at its comma.
std::string ToolListText(const YamlNode& node, Findings& findings) {
  if (node.is_scalar()) return node.is_null ? "" : node.text;
  if (node.is_map()) {
    findings.Advice({"tools-not-text", node.line, "allowed-tools holds a map, which is left out",
                     "Separate the tools with spaces, in quotes if one holds a colon"});
    return "";
  }
  std::vector<std::string> items;
  items.reserve(node.children.size());
  for (const YamlNode& item : node.children) items.push_back(ToolListText(item, findings));
  return Join(items, ", ");
}

v1::Frontmatter ReadFields(const YamlNode& root, std::string_view folder, Findings& findings) {
  v1::Frontmatter frontmatter;
  if (const YamlNode* name =
          RequiredText(root, "name", "the name of the skill's folder", findings)) {
    frontmatter.set_name(ReadName(*name, folder, findings));
  }
  if (const YamlNode* description =
          RequiredText(root, "description", "what the skill does and when to use it", findings)) {
    frontmatter.set_description(
        Bounded(*description, kMaxDescriptionCharacters, "description-too-long", findings));
  }

  for (const YamlNode& field : root.children) {
    const Finding not_text{"not-text", field.line,
                           fmt::format("the {} is not text, and is left out", field.key),
                           "Write it on one line"};
    if (std::ranges::count(kStandardKeys, field.key) == 0) {
      (*frontmatter.mutable_extra()->mutable_fields())[field.key] = ToValue(field);
      findings.Nonstandard({"unknown-key", field.line,
                            fmt::format("the key {} is not in the specification", Quote(field.key)),
                            "Move it under metadata:"});
    } else if (field.is_null) {
      continue;
    } else if (field.key == "license") {
      if (!field.is_scalar()) findings.Advice(not_text);
      frontmatter.set_license(std::string(Trim(field.text)));
    } else if (field.key == "compatibility") {
      if (!field.is_scalar()) findings.Nonstandard(not_text);
      frontmatter.set_compatibility(
          Bounded(field, kMaxCompatibilityCharacters, "compatibility-too-long", findings));
    } else if (field.key == "metadata") {
      ReadMetadata(field, frontmatter, findings);
    } else if (field.key == "allowed-tools") {
      for (std::string& tool : SplitToolList(ToolListText(field, findings))) {
        frontmatter.add_allowed_tools(std::move(tool));
      }
    }
  }
  return frontmatter;
}

}  // namespace

SkillReading ReadFrontmatter(std::string_view bytes, Reading reading, std::string_view file,
                             std::string_view folder) {
  Findings findings(reading, file);
  SkillReading result;
  if (const std::optional<YamlNode> root = ParseFrontmatter(bytes, findings)) {
    result.frontmatter = ReadFields(*root, folder, findings);
  }
  result.diagnostics = std::move(findings).InLineOrder();
  return result;
}

std::vector<std::string> SplitToolList(std::string_view text) {
  // A list in brackets that was not valid YAML, and so was recovered as text.
  text = Trim(text);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);

  std::vector<std::string> tools(1);
  int depth = 0;
  for (const char byte : text) {
    if (byte == '(') ++depth;
    if (byte == ')' && depth > 0) --depth;
    if (depth == 0 && std::string_view(", \t\n").find(byte) != std::string_view::npos) {
      tools.emplace_back();
    } else {
      tools.back() += byte;
    }
  }
  std::erase(tools, "");
  return tools;
}

}  // namespace deft
