// The command line of `deft`. Each folder here has one family of commands.
#include <filesystem>
#include <span>
#include <string>

#include "cli/command_line.h"
#include "cli/terminal.h"
#include "common/base/text.h"

namespace deft::cli {
namespace {

// CLI11 takes "[a, b]" for a list of two arguments. A byte that no UTF-8 has hides the bracket from
// it.
constexpr char kShield = '\xFF';

void Unshield(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    option->transform([](std::string value) {
      std::erase(value, kShield);
      return value;
    });
  }
  for (CLI::App* command : app.get_subcommands({})) Unshield(*command);
}

void Parse(CLI::App& app, std::span<char*> given) {
  std::vector<std::string> last_first(given.rbegin(), given.rend());
  for (std::string& argument : last_first) {
    if (argument.starts_with('[') && argument.ends_with(']')) argument += kShield;
  }
  Unshield(app);
  app.parse(last_first);
}

int Dispatch(int argc, char** argv) {
  CLI::App app("Runs AI agents with signed skills.", "deft");
  app.require_subcommand(1);
  app.set_version_flag("--version", "deft " DEFT_VERSION);
  app.footer(
      "DEFT_DIR (default .deft) holds client.yaml, with the addresses, a token and the trust "
      "roots.\n"
      "DEFT_TOKEN overrides the token. Exit status: 0 success, 1 failure, 2 wrong usage.");
  Command chosen;
  AddDevCommands(app, chosen);
  CLI::App& skill = AddFamily(app, "skill", "Write, review, release and install skills");
  CLI::App& admin = AddFamily(app, "admin", "Look after the registry's store and the agent's");
  AddSkillCommands(skill, chosen);
  AddRegistryCommands(app, skill, admin, chosen);
  AddAgentCommands(app, admin, chosen);
  AddExecCommand(app, chosen);
  AddEvalCommand(app, chosen);
  AddRecordCommands(app, chosen);
  AddDoctorCommand(app, chosen);
  try {
    Parse(app, std::span(argv, argc).subspan(1));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kWrongUsage;
  }
  const StatusOr<int> status = chosen();
  return status.ok() ? *status : Report(status.status());
}

int Main(int argc, char** argv) {
  for (const std::string_view argument : std::span(argv, argc)) {
    if (!FindInvalidUtf8(argument)) continue;
    PrintNote(fmt::format("deft: the argument {} is not UTF-8", Quote(argument)));
    return kWrongUsage;
  }
  try {
    return Dispatch(argc, argv);
  } catch (const std::filesystem::filesystem_error& error) {
    return Report(FailedPrecondition("{}: {}", error.path1().string(), error.code().message()));
  }
}

}  // namespace
}  // namespace deft::cli

int main(int argc, char** argv) { return deft::cli::Main(argc, argv); }
