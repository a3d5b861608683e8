#include "agent_service/tools/run_skill_script.h"

#include <algorithm>
#include <array>
#include <utility>

#include "agent_service/tools/builtin_tool.h"
#include "common/base/text.h"
#include "common/files/path.h"

namespace deft::agent {
namespace {

using Type = Parameter::Type;

constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kInterpreters = {{
    {".py", "python3"},
    {".sh", "bash"},
    {".bash", "bash"},
    {".js", "node"},
    {".mjs", "node"},
    {".cjs", "node"},
    {".rb", "ruby"},
    {".pl", "perl"},
}};

// Most scripts come without the execute bit, so their first line is read here, as Linux would.
StatusOr<std::vector<std::string>> CommandFor(const FileTree& files, const v1::FileEntry& script) {
  ASSIGN_OR_RETURN(const std::string content, files.Read(script));
  std::string_view line = std::string_view(content).substr(0, content.find('\n'));
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  if (line.starts_with("#!") && !FindNonText(line) && !Trim(line.substr(2)).empty()) {
    line = Trim(line.substr(2));
    const size_t space = std::min(line.find_first_of(" \t"), line.size());
    std::vector<std::string> argv = {std::string(line.substr(0, space))};
    if (space < line.size()) argv.emplace_back(Trim(line.substr(space)));
    argv.push_back(script.path());
    return argv;
  }
  for (const auto& [extension, program] : kInterpreters) {
    if (script.path().ends_with(extension)) return std::vector{std::string(program), script.path()};
  }
  if (script.executable()) return std::vector{script.path()};
  return FailedPrecondition("{} is no script: it has no #! line, known extension or execute bit",
                            script.path());
}

class RunSkillScriptTool final : public BuiltinTool {
 public:
  RunSkillScriptTool(const Shell& shell, std::vector<std::string> editable_folders)
      : BuiltinTool("run_skill_script",
                    "Run one of a skill's scripts in /workspace, in a fresh sandbox with no "
                    "network and no shell.",
                    {{"skill", Type::kString, true},
                     {"script", Type::kString, true, "Such as scripts/run.py"},
                     {.name = "args", .type = Type::kArray, .items = R"({"type":"string"})"},
                     Shell::TimeoutParameter()}),
        shell_(shell),
        editable_folders_(std::move(editable_folders)) {}

 private:
  Task<StatusOr<ToolOutput>> Use(Run& run, const v1::ToolCall& call,
                                 const Arguments& arguments) const override {
    const std::string name(arguments.Text("skill"));
    CO_RETURN_IF_ERROR(Annotate(CheckFileName(name), "skill must be a skill's name"));
    const auto active = run.conversation().active_skills().find(name);
    const std::string folder = active == run.conversation().active_skills().end()
                                   ? JoinPath(kSkillsPath, name)
                                   : std::string(ParentOf(active->second.skill.path()));
    CO_ASSIGN_OR_RETURN(const std::vector<std::string> argv, co_await run.bulk().Run([&] {
      return Find(run.files(), folder, arguments.Text("script"));
    }));
    v1::Command command;
    command.mutable_argv()->Add(argv.begin(), argv.end());
    for (const json::value& argument : arguments.Array("args")) {
      if (argument.is_structured() || argument.is_null())
        co_return InvalidArgument("each of args must be a string");
      command.add_argv(argument.is_string() ? std::string(StringOf(argument))
                                            : json::serialize(argument));
    }
    co_return co_await shell_.Execute(run, call, arguments, std::move(command));
  }

  StatusOr<std::vector<std::string>> Find(const FileTree& files, const std::string& folder,
                                          std::string_view script) const {
    const auto holds = [&](std::string_view allowed) {
      return folder == allowed || IsBelow(folder, allowed);
    };
    if (!holds(kSkillsPath) && std::ranges::none_of(editable_folders_, holds)) {
      return PermissionDenied("{} can be edited, and its source does not have may_run_scripts",
                              folder);
    }
    ASSIGN_OR_RETURN(
        const v1::FileEntry file,
        files.Stat(script.starts_with('/') ? std::string(script) : JoinPath(folder, script)));
    if (!IsBelow(file.path(), folder))
      return PermissionDenied("{} is not a file of the skill in {}", file.path(), folder);
    return CommandFor(files, file);
  }

  const Shell shell_;
  const std::vector<std::string> editable_folders_;
};

}  // namespace

std::shared_ptr<const Tool> MakeRunSkillScriptTool(const Shell& shell,
                                                   std::vector<std::string> editable_folders) {
  return std::make_shared<const RunSkillScriptTool>(shell, std::move(editable_folders));
}

}  // namespace deft::agent
