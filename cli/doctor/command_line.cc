#include "cli/command_line.h"

#include "cli/doctor/commands.h"

namespace deft::cli {

void AddDoctorCommand(CLI::App& app, Command& chosen) {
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

}  // namespace deft::cli
