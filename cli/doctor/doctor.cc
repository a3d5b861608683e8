// `deft doctor`.
#include <algorithm>

#include "cli/doctor/checks.h"
#include "cli/doctor/commands.h"
#include "cli/terminal.h"

namespace deft::cli {

StatusOr<int> Doctor(const DoctorOptions& options) {
  Checks checks;
  const auto add = [&](const Checks& more) {
    checks.insert(checks.end(), more.begin(), more.end());
  };
  if (!options.skip_host) {
    add(CheckKernel(options.proc_sys));
    add(CheckBubblewrap());
  }
  add(options.config.empty() ? CheckServices() : CheckConfiguration(options.config));

  std::vector<std::vector<std::string>> rows;
  for (const v1::Check& check : checks) {
    if (options.json) PrintJson(check);
    rows.push_back({check.verdict() == v1::VERDICT_OK        ? "ok"
                    : check.verdict() == v1::VERDICT_WARNING ? "warning"
                                                             : "FAILED",
                    check.name(), check.found()});
    if (!check.remedy().empty()) rows.push_back({"", "", "→ " + check.remedy()});
  }
  if (!options.json) PrintTable(rows);
  return std::ranges::count(checks, v1::VERDICT_FAILED, &v1::Check::verdict) == 0 ? kSuccess
                                                                                  : kFailure;
}

}  // namespace deft::cli
