// The command line of `deft`. What each command does is in commands/.
#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include <CLI/CLI.hpp>

#include "cli/commands/commands.h"
#include "cli/terminal.h"
#include "common/base/text.h"

namespace deft::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", "deft " DEFT_VERSION);
    app_.footer(
        "DEFT_DIR (default .deft) holds client.yaml, with the addresses, a token and the trust "
        "roots.\n"
        "DEFT_TOKEN overrides the token. Exit status: 0 success, 1 failure, 2 wrong usage.");
    AddDev();
    AddSkill();
    AddRun();
    AddExec();
    AddFiles();
  }

  int Main(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kSuccess : kWrongUsage;
    }
    const StatusOr<int> status = chosen_();
    return status.ok() ? *status : Report(status.status());
  }

 private:
  CLI::App& Add(CLI::App& parent, const std::string& name, const std::string& summary,
                const std::function<StatusOr<int>()>& command) {
    return *parent.add_subcommand(name, summary)->callback([this, command] { chosen_ = command; });
  }

  static void AddJson(CLI::App& command, bool& json) {
    command.add_flag("--json", json, "Print JSON lines");
  }

  // A flag that may be repeated, and takes one value each time.
  static void AddRepeated(CLI::App& command, const std::string& name,
                          std::vector<std::string>& values, const std::string& type,
                          const std::string& help) {
    command.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
  }

  void AddDev() {
    CLI::App& dev =
        Add(app_, "dev", "Start the three services on loopback", [this] { return Dev(dev_); });
    dev.add_option("--config", dev_.config, "Models and agents, in YAML")->type_name("FILE");
    dev.add_flag("--free-ports", dev_.free_ports, "Use any free ports, not 7410 to 7412");

    CLI::App& token = Add(app_, "token", "Print a development token",
                          [this] { return Token(caller_, token_json_); });
    token.add_option("--tenant", caller_.tenant, "The tenant")->required();
    token.add_option("--user", caller_.user, "The user")->required();
    AddRepeated(token, "--role", caller_.roles, "ROLE", "publisher, platform-admin or executor");
    AddJson(token, token_json_);
  }

  void AddSkill() {
    CLI::App& skill =
        *app_.add_subcommand("skill", "Check, publish and look at skills")->require_subcommand(1);
    const auto add = [&](const std::string& name, const std::string& summary,
                         auto command) -> CLI::App& {
      CLI::App& added = Add(skill, name, summary, [this, command] { return command(skill_); });
      AddJson(added, skill_.json);
      return added;
    };
    CLI::App& validate = add("validate", "Check skills against the specification", ValidateSkills);
    CLI::App& inspect = add("inspect", "Show skills as an agent would load them", InspectSkills);
    CLI::App& publish = add("publish", "Sign and release skills", PublishSkills);
    for (CLI::App* command : {&validate, &inspect, &publish}) {
      command->add_option("PATH", skill_.paths, "A skill, or a folder of them")->required();
    }
    publish.add_option("--namespace", skill_.namespace_name, "Where they go")->required();
    publish.add_option("--version", skill_.version,
                       "Default: metadata.version, else the next patch");
    add("list", "List published skills", ListSkills)
        .add_option("NAMESPACE,--namespace", skill_.namespace_name, "Default: all");
    add("show", "Show and verify a published version", ShowSkill)
        .add_option("SKILL", skill_.reference, "NS/NAME, or NS/NAME@ a version, tag or range")
        ->required();
  }

  void AddRun() {
    CLI::App& run =
        Add(app_, "run", "Run an agent, and show what it does", [this] { return Run(run_); });
    run.add_option("PROMPT", run_.prompt, "The message, or - to read it from standard input")
        ->required();
    run.add_option("--agent", run_.agent, "Default: default");
    run.add_option("--thread", run_.thread, "The thread to continue, or to start")->type_name("ID");
    AddRepeated(run, "--file", run_.files, "LOCAL[:PATH]",
                "Upload a file first, by default to /workspace");
    AddJson(run, run_.json);
  }

  void AddExec() {
    CLI::App& exec = Add(app_, "exec", "Run one command in a sandbox, and exit with its status",
                         [this] { return Exec(exec_); });
    exec.add_option("COMMAND", exec_.argv, "The program and its arguments, after --")->required();
    AddRepeated(exec, "--skill", exec_.skills, "NS/NAME", "Mount a published skill under /skills");
    exec.add_option("--timeout", exec_.timeout_seconds, "Default: 120")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.001, 1e7).description(""));
    exec.add_option("--receipt", exec_.receipt, "Save the signed receipt")->type_name("FILE");
    AddJson(exec, exec_.json);
  }

  void AddFiles() {
    CLI::App& files =
        *app_.add_subcommand("files", "Read and write an agent's files")->require_subcommand(1);
    CLI::App& get = Add(files, "get", "Download a file", [this] { return GetFile(files_); });
    get.add_option("PATH", files_.path, "A relative path starts at /workspace")->required();
    get.add_option("LOCAL", files_.local, "Default: standard output");
    CLI::App& put = Add(files, "put", "Upload a file", [this] { return PutFile(files_); });
    put.add_option("LOCAL", files_.local, "A file, or - for standard input")->required();
    put.add_option("PATH", files_.path, "Default: the same name in /workspace");
    AddJson(put, files_.json);
    CLI::App& ls = Add(files, "ls", "List a folder", [this] { return ListFiles(files_); });
    ls.add_option("PATH", files_.path, "Default: /workspace");
    ls.add_flag("-r,--recursive", files_.recursive, "List its subfolders too");
    AddJson(ls, files_.json);
    for (CLI::App* command : {&get, &put, &ls}) {
      command->add_option("--thread", files_.thread, "The thread whose /workspace it is")
          ->type_name("ID");
    }
  }

  CLI::App app_{"Runs AI agents with signed skills.", "deft"};
  std::function<StatusOr<int>()> chosen_;
  DevOptions dev_;
  Caller caller_;
  bool token_json_ = false;
  SkillOptions skill_;
  RunOptions run_;
  ExecOptions exec_;
  FilesOptions files_;
};

int Main(int argc, char** argv) {
  for (const std::string_view argument : std::span(argv, argc)) {
    if (!FindInvalidUtf8(argument)) continue;
    PrintNote(fmt::format("deft: the argument {} is not UTF-8", Quote(argument)));
    return kWrongUsage;
  }
  try {
    return CommandLine().Main(argc, argv);
  } catch (const std::filesystem::filesystem_error& error) {
    return Report(FailedPrecondition("{}: {}", error.path1().string(), error.code().message()));
  }
}

}  // namespace
}  // namespace deft::cli

int main(int argc, char** argv) { return deft::cli::Main(argc, argv); }
