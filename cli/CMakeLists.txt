deft_executable(deft
  SOURCES
    client.cc main.cc terminal.cc
    commands/dev.cc commands/exec.cc commands/files.cc commands/run.cc commands/run_printer.cc
    commands/skill_check.cc commands/skill_registry.cc
    dev/dev_config.cc dev/identity.cc dev/supervisor.cc
  LINK deft_common CLI11::CLI11)
