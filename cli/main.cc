// The command line of `deft`. What each command does is in commands/.
#include <filesystem>
#include <span>
#include <string>

#include "cli/command_line.h"
#include "cli/commands/commands.h"
#include "cli/eval/eval.h"
#include "cli/terminal.h"
#include "common/base/text.h"

namespace deft::cli {
namespace {

void AddDev(CLI::App& app, Command& chosen) {
  const CommandGroup<DevOptions> services(app, chosen);
  CLI::App& dev = services.Add("dev", "Start the three services on loopback", Dev);
  dev.add_option("--config", services.options().config, "Models and agents, in YAML")
      ->type_name("FILE");
  dev.add_flag("--free-ports", services.options().free_ports,
               "Use any free ports, not 7410 to 7412");

  const CommandGroup<TokenOptions> tokens(app, chosen);
  Caller& caller = tokens.options().caller;
  CLI::App& token = tokens.AddWithJson("token", "Print a development token", Token);
  token.add_option("--tenant", caller.tenant, "The tenant")->required();
  token.add_option("--user", caller.user, "The user")->required();
  AddRepeated(token, "--role", caller.roles, "ROLE",
              "publisher, approver, namespace-admin, platform-admin, executor, memory-admin, "
              "tenant-admin, or one of your own");
}

void AddSkill(CLI::App& app, Command& chosen) {
  CLI::App& skill = AddFamily(app, "skill", "Write, review, release and install skills");
  const CommandGroup<SkillOptions> group(skill, chosen);
  SkillOptions& options = group.options();
  CLI::App& create = group.Add("new", "Write a starting skill", NewSkill);
  create.add_option("PATH", options.paths, "Its folder, which gives it its name")
      ->required()
      ->expected(1);
  create.add_option("--description", options.description, "What it does, and when to use it");
  CLI::App& validate =
      group.AddWithJson("validate", "Check skills against the specification", ValidateSkills);
  CLI::App& inspect =
      group.AddWithJson("inspect", "Show skills as an agent would load them", InspectSkills);
  for (CLI::App* command : {&validate, &inspect}) {
    command->add_option("PATH", options.paths, "A skill, or a folder of them")->required();
  }
  AddRegistryCommands(app, skill, chosen);
}

void AddExec(CLI::App& app, Command& chosen) {
  const CommandGroup<ExecOptions> group(app, chosen);
  ExecOptions& options = group.options();
  CLI::App& exec =
      group.AddWithJson("exec", "Run one command in a sandbox, and exit with its status", Exec);
  exec.add_option("COMMAND", options.argv, "The program and its arguments, after --")->required();
  AddRepeated(exec, "--skill", options.skills, "NS/NAME", "Mount a published skill under /skills");
  exec.add_option("--timeout", options.timeout_seconds, "Default: 120")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.001, 1e7).description(""));
  exec.add_flag(
      "--script", options.is_script,
      "COMMAND begins with a file of the one skill, which runs as run_skill_script has it");
  exec.add_option("--runtime", options.runtime, "Default: the first that meets the skills' needs")
      ->type_name("NAME");
  AddRepeated(exec, "--limit", options.limits, "NAME=VALUE",
              "cpu, memory, processes, files, disk or output, as in memory=256MiB");
  exec.add_option("--receipt", options.receipt, "Save the signed receipt")->type_name("FILE");
}

void AddEval(CLI::App& app, Command& chosen) {
  const CommandGroup<EvalOptions> group(app, chosen);
  EvalOptions& options = group.options();
  CLI::App& eval =
      group.AddWithJson("eval", "Run a skill's cases on an agent, with it and without it", Eval);
  eval.add_option("SKILL", options.skill,
                  "Its folder, or NS/NAME@VERSION. A pending version's gate gets the result")
      ->required();
  eval.add_option("--agent", options.agent, "Default: default");
  AddRepeated(eval, "--case", options.cases, "NAME", "Run only this case");
  eval.add_option("--trials", options.trials, "Of each case. Default: the skill's own number, or 5")
      ->check(CLI::Range(1U, 50U).description(""));
  eval.add_option("--parallel", options.parallel, "Trials at once. Default: 4")
      ->check(CLI::Range(1U, 16U).description(""));
  eval.add_flag("--skip-baseline", options.skip_baseline, "Run none without the skill");
  eval.add_option("--junit", options.junit, "Also write JUnit XML")->type_name("FILE");
}

void AddDoctor(CLI::App& app, Command& chosen) {
  const CommandGroup<DoctorOptions> group(app, chosen);
  DoctorOptions& options = group.options();
  CLI::App& doctor =
      group.AddWithJson("doctor", "Check this host, the services and their models", Doctor);
  doctor
      .add_option("--config", options.config,
                  "Check this configuration, in place of running services")
      ->type_name("FILE");
  doctor.add_flag("--skip-host", options.skip_host, "No sandbox runs on this machine");
  doctor
      .add_option("--proc-sys", options.proc_sys,
                  "Where the kernel's settings are. Default: /proc/sys")
      ->type_name("FOLDER");
}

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
  AddDev(app, chosen);
  AddSkill(app, chosen);
  AddAgentCommands(app, chosen);
  AddExec(app, chosen);
  AddEval(app, chosen);
  AddRecordCommands(app, chosen);
  AddDoctor(app, chosen);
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
