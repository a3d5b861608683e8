#include "agent_service/skills/sources/configured_source.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>

#include "agent_service/skills/sources/folder_source.h"
#include "agent_service/skills/sources/own_source.h"
#include "agent_service/skills/sources/registry_source.h"
#include "agent_service/skills/sources/trial_source.h"
#include "common/base/text.h"

namespace deft::agent {
namespace {

std::string Capitalized(std::string_view word) {
  std::string text(word);
  if (!text.empty()) text[0] = absl::ascii_toupper(text[0]);
  return text;
}

Status CompileNames(const google::protobuf::RepeatedPtrField<std::string>& patterns,
                    std::vector<Glob>& globs) {
  for (const std::string& pattern : patterns) {
    ASSIGN_OR_RETURN(globs.emplace_back(), Glob::Compile(pattern, Glob::DotNames::kMatched));
  }
  return OkStatus();
}

// "Team" for "registry:team", "Claude" for "dir:.claude/skills" and "Built-in" for
// "built_in_skills".
std::string DefaultLabel(std::string_view source) {
  std::vector<std::string_view> names =
      Split(source.starts_with('/') ? source : source.substr(source.find(':') + 1), '/');
  std::erase_if(names,
                [](std::string_view name) { return name.empty() || name == "." || name == ".."; });
  if (names.empty()) return "Unnamed";
  if (source.starts_with("registry:")) return Capitalized(names.front());
  if (names.back() == "built_in_skills") return "Built-in";
  if (names.back() != "skills" || names.size() == 1) return Capitalized(names.back());

  std::string_view parent = names.end()[-2];
  parent.remove_prefix(std::min(parent.find_first_not_of('.'), parent.size()));
  const std::string spaced = ReplaceAll(ReplaceAll(parent, "_", " "), "-", " ");
  std::vector<std::string> words;
  for (const std::string_view word : Split(spaced, ' ')) words.push_back(Capitalized(word));
  return Join(words, " ");
}

}  // namespace

StatusOr<ConfiguredSource> ConfiguredSource::Create(const v1::SkillSourceConfig& config,
                                                    const fs::path& config_folder,
                                                    const Layout& layout, RegistryView* registry,
                                                    const Platform& platform) {
  const std::string_view text = config.source();
  const std::string_view rest = text.substr(text.find(':') + 1);
  ConfiguredSource source{config, config.label().empty() ? DefaultLabel(text) : config.label(),
                          std::string(kSkillsPath)};
  RETURN_IF_ERROR(CompileNames(config.include(), source.include));
  RETURN_IF_ERROR(CompileNames(config.exclude(), source.exclude));
  if (text.starts_with("registry:")) {
    if (registry == nullptr)
      return InvalidArgument("it needs agent_service.registry, which is not set");
    ASSIGN_OR_RETURN(SkillReference reference, SkillReference::Parse(rest));
    source.loader = MakeRegistrySource(std::move(reference), *registry, platform);
    return source;
  }
  if (text.starts_with('/')) {
    ASSIGN_OR_RETURN(source.location, layout.Resolve(text));
    source.loader = MakeOwnSource(source.location);
  } else if (source.is_for_trials()) {
    source.loader = MakeTrialSource();
  } else if (text.starts_with("dir:") && !rest.empty()) {
    source.loader = MakeFolderSource((config_folder / rest).lexically_normal());
  } else {
    return InvalidArgument(
        "a source is registry:NAMESPACE[/NAME[@VERSION]], dir:PATH, a folder of the agent's "
        "such as /my-skills, or `evaluation`");
  }
  if (config.allow_unsigned()) return source;
  return InvalidArgument(
      "its skills are unsigned; to use them, write {{source: {}, allow_unsigned: true}}",
      Quote(text));
}

bool ConfiguredSource::Admits(std::string_view name) const {
  const auto matches = [&](const Glob& glob) { return glob.Matches(name); };
  return (include.empty() || std::ranges::any_of(include, matches)) &&
         std::ranges::none_of(exclude, matches);
}

}  // namespace deft::agent
