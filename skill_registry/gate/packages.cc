#include "skill_registry/gate/packages.h"

#include <toml++/toml.h>

#include <utility>

#include <re2/re2.h>

#include "common/base/json.h"
#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/files/path.h"

namespace deft::registry {
namespace {

constexpr size_t kMaxPackages = 5'000;
constexpr size_t kMaxLockBytes = 8 * kMiB;

class PackageList {
 public:
  std::map<Package, std::string> packages;
  bool is_cut = false;

  Status AddFile(const std::string& path, std::string_view text) {
    file_ = path;
    text = WithoutByteOrderMark(text);
    const std::string_view name = NameOf(path);
    if (IsRequirementsFile(path)) {
      if (FindNonText(text)) return InvalidArgument("it is not UTF-8 text");
      for (const std::string_view line : SplitLines(text)) AddRequirement(line);
    } else if (name == "package-lock.json" || name == "package.json") {
      return AddNpm(text);
    } else if (name == "uv.lock" || name == "poetry.lock" || name == "pylock.toml" ||
               name == "pyproject.toml" || name == "Cargo.lock") {
      return AddToml(text, name == "Cargo.lock" ? "cargo" : "pypi");
    } else if (name.ends_with(".py")) {
      return AddInlineScriptMetadata(text);
    } else if (name == "yarn.lock" || name == "pnpm-lock.yaml" || name == "Pipfile.lock" ||
               name == "Gemfile.lock" || name == "go.sum") {
      return InvalidArgument("Deft does not read this kind of lock file");
    }
    return OkStatus();
  }

  void AddDeclared(std::string_view need) {
    file_ = "SKILL.md";
    if (need.starts_with("pypi:")) {
      AddRequirement(need.substr(5));
      return;
    }
    const size_t at = std::min(need.find('@', 5), need.size());
    Add("npm", need.substr(4, at - 4), need.substr(std::min(at + 1, need.size())));
  }

 private:
  void Add(std::string_view type, std::string_view name, std::string_view version) {
    static const RE2 kName(R"(@?[\w./-]{1,214})");
    static const RE2 kExact(R"(\d[\w.+!-]{0,63})");
    static const RE2 kSeparators("[-_.]+");
    if (!RE2::FullMatch(name, kName)) return;
    Package package{std::string(type), std::string(name),
                    std::string(RE2::FullMatch(version, kExact) ? version : "")};
    if (type == "pypi") {
      package.name = ToLower(name);
      RE2::GlobalReplace(&package.name, kSeparators, "-");
    }
    is_cut = is_cut || packages.size() == kMaxPackages;
    if (!is_cut) packages.emplace(std::move(package), file_);
  }

  void AddRequirement(std::string_view line) {
    static const RE2 kRequirement(
        R"(^\s*(\w[\w.-]*)\s*(?:\[[^\]]*\])?\s*(?:===?\s*([\w.+!*-]+)|[<>~!;@#\\(]|$))");
    std::string name;
    std::string version;
    if (RE2::PartialMatch(line, kRequirement, &name, &version)) Add("pypi", name, version);
  }

  Status AddNpm(std::string_view text) {
    ASSIGN_OR_RETURN(const json::value document, ParseJson(text));
    constexpr std::string_view kFolder = "node_modules/";
    for (const auto& locked : ObjectOf(Member(document, "packages"))) {
      const std::string_view path = locked.key();
      if (const size_t at = path.rfind(kFolder); at != std::string_view::npos) {
        const json::value& real_name = Member(locked.value(), "name");
        Add("npm", real_name.is_string() ? StringOf(real_name) : path.substr(at + kFolder.size()),
            StringOf(Member(locked.value(), "version")));
      }
    }
    AddNpmTree(document);
    return OkStatus();
  }

  // A package.json's versions are text, and those of a first-generation lock file are objects.
  void AddNpmTree(const json::value& holder) {
    for (const auto& dependency : ObjectOf(Member(holder, "dependencies"))) {
      const json::value& value = dependency.value();
      Add("npm", dependency.key(), StringOf(value.is_string() ? value : Member(value, "version")));
      AddNpmTree(value);
    }
  }

  Status AddToml(std::string_view text, std::string_view type) {
    if (text.size() > kMaxLockBytes) return InvalidArgument("it is over 8 MiB");
    // The parser nests a table for each dot of a key, without bound.
    static const RE2 kDeepKey(R"((?m)^[^=\n#]*(\.[^=\n.]*){64}|[{,][^=\n{,]*(\.[^=\n.{,]*){64})");
    if (RE2::PartialMatch(text, kDeepKey)) return InvalidArgument("it nests too deeply");
    toml::table document;
    try {
      document = toml::parse(text);
    } catch (const toml::parse_error& error) {
      return InvalidArgument("{}", error.description());
    }
    for (const auto list : {document["package"], document["packages"], document["dependencies"],
                            document["project"]["dependencies"]}) {
      for (size_t i = 0; list[i]; ++i) {
        AddRequirement(list[i].value_or(""));
        Add(type, list[i]["name"].value_or(""), list[i]["version"].value_or(""));
      }
    }
    return OkStatus();
  }

  // PEP 723.
  Status AddInlineScriptMetadata(std::string_view text) {
    static const RE2 kBlock(R"((?m)^# /// script\r?\n((?:#.*\n)*?)# ///\r?$)");
    static const RE2 kMark("(?m)^# ?");
    std::string block;
    if (!RE2::PartialMatch(text, kBlock, &block)) return OkStatus();
    RE2::GlobalReplace(&block, kMark, "");
    return AddToml(block, "pypi");
  }

  std::string file_;
};

}  // namespace

bool IsRequirementsFile(std::string_view path) {
  static const RE2 kName(R"((.*/)?[^/]*requirements[^/]*\.txt)");
  return RE2::FullMatch(path, kName);
}

std::map<Package, std::string> ListPackages(const SkillBundle& bundle, const v1::Needs& needs,
                                            Diagnostics& warnings) {
  const auto incomplete = [&](std::string_view file, std::string_view why) {
    warnings.push_back(Warning(
        file, {"sbom-incomplete", 0, fmt::format("its packages are not all in the SBOM: {}", why),
               "Declare them in metadata.requires-packages"}));
  };
  PackageList list;
  for (const std::string& need : needs.packages()) list.AddDeclared(need);
  for (const v1::FileEntry& file : bundle.manifest().files()) {
    if (const Status read = list.AddFile(file.path(), bundle.blobs().at(file.digest())); !read.ok())
      incomplete(file.path(), MessageOf(read));
  }
  if (list.is_cut) incomplete("SKILL.md", "there are over 5,000");
  // A range in one file, and its exact version in another, are one package.
  for (auto each = list.packages.begin(); each != list.packages.end();) {
    const auto next = std::next(each);
    const bool has_exact = each->first.version.empty() && next != list.packages.end() &&
                           next->first.type == each->first.type &&
                           next->first.name == each->first.name;
    each = has_exact ? list.packages.erase(each) : next;
  }
  return std::move(list.packages);
}

}  // namespace deft::registry
