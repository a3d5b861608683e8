#pragma once

#include <string>

#include "common/base/status.h"

namespace deft::cli {

struct DoctorOptions {
  std::string config;
  bool skip_host = false;
  std::string proc_sys = "/proc/sys";
  bool json = false;
};
StatusOr<int> Doctor(const DoctorOptions& options);

}  // namespace deft::cli
