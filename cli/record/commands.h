// The commands that read the record of what ran.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"

namespace deft::cli {

// What --html holds when it is given without a file.
inline constexpr std::string_view kNameFromRun = "RUN.html";

struct TraceOptions {
  std::string run;
  std::string html;
  uint32_t request = 0;
  bool json = false;
};
StatusOr<int> ShowTrace(const TraceOptions& options);

struct ReceiptOptions {
  std::string run;
  std::string call;
  std::string folder = ".";
  std::string receipt;
  std::vector<std::string> files;
  bool partial = false;
  bool json = false;
};
StatusOr<int> ExportReceipts(const ReceiptOptions& options);
StatusOr<int> VerifySavedReceipt(const ReceiptOptions& options);

}  // namespace deft::cli
