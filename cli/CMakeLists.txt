deft_executable(deft
  SOURCES
    agent_command_line.cc client.cc main.cc terminal.cc
    commands/agent_admin.cc commands/agent_client.cc commands/decisions.cc commands/dev.cc
    commands/exec.cc commands/files.cc commands/memory.cc commands/run.cc commands/run_follower.cc
    commands/run_printer.cc commands/skill_check.cc commands/skill_new.cc commands/threads.cc
    dev/dev_config.cc dev/identity.cc dev/supervisor.cc
    doctor/configuration.cc doctor/doctor.cc doctor/host.cc doctor/services.cc
    eval/eval.cc eval/report.cc
    intake/archive.cc intake/git.cc intake/intake.cc
    record/command_line.cc record/receipt_file.cc record/receipt_verify.cc record/trace.cc
    record/trace_builder.cc record/trace_page.cc record/words.cc
    registry/admin.cc registry/calls.cc registry/command_line.cc registry/describe.cc
    registry/diff.cc registry/lock_file.cc registry/namespaces.cc registry/publish.cc
    registry/pull.cc registry/releases.cc registry/review.cc registry/show.cc
  LINK deft_common CLI11::CLI11 LibArchive::LibArchive)
