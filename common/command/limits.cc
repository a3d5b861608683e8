#include "common/command/limits.h"

#include <algorithm>
#include <optional>
#include <vector>

#include <absl/strings/numbers.h>

#include "common/base/proto.h"
#include "common/base/text.h"

namespace deft {
namespace {

using google::protobuf::Duration;

const google::protobuf::FieldDescriptor* FieldOf(const Quota& quota) {
  return v1::Limits::descriptor()->FindFieldByName(std::string(quota.field));
}

// 0 if it is malformed.
int64_t ParseValue(Quota::Unit unit, const std::string& text) {
  if (unit == Quota::Unit::kBytes) return ParseSize(text).value_or(0);
  if (uint32_t count = 0; unit == Quota::Unit::kCount)
    return absl::SimpleAtoi(text, &count) ? count : 0;
  absl::Duration time;
  return absl::ParseDuration(text, &time) ? absl::ToInt64Microseconds(time) : 0;
}

}  // namespace

const std::array<Quota, 7> kQuotas = {{
    {"timeout", "timeout", Quota::Unit::kMicroseconds, v1::TERMINATION_TIMED_OUT, "of wall time"},
    {"cpu", "cpu", Quota::Unit::kMicroseconds, v1::TERMINATION_CPU_LIMIT, "of CPU time"},
    {"memory", "memory_bytes", Quota::Unit::kBytes, v1::TERMINATION_MEMORY_LIMIT, "of memory"},
    {"processes", "processes", Quota::Unit::kCount, v1::TERMINATION_PROCESS_LIMIT,
     "processes and threads"},
    {"files", "open_files", Quota::Unit::kCount, v1::TERMINATION_OPEN_FILE_LIMIT, "open files"},
    {"disk", "disk_bytes", Quota::Unit::kBytes, v1::TERMINATION_DISK_LIMIT, "of disk"},
    {"output", "output_bytes", Quota::Unit::kBytes, v1::TERMINATION_OUTPUT_LIMIT, "of output"},
}};

int64_t Quota::Get(const v1::Limits& limits) const {
  const auto& reflection = *v1::Limits::GetReflection();
  if (unit == Unit::kCount) return reflection.GetUInt32(limits, FieldOf(*this));
  if (unit == Unit::kBytes)
    return std::min<uint64_t>(reflection.GetUInt64(limits, FieldOf(*this)), INT64_MAX);
  const auto& time = static_cast<const Duration&>(reflection.GetMessage(limits, FieldOf(*this)));
  return absl::ToInt64Microseconds(absl::Ceil(FromProto(time), absl::Microseconds(1)));
}

void Quota::Set(v1::Limits& limits, int64_t value) const {
  const auto& reflection = *v1::Limits::GetReflection();
  if (unit == Unit::kCount) return reflection.SetUInt32(&limits, FieldOf(*this), value);
  if (unit == Unit::kBytes) return reflection.SetUInt64(&limits, FieldOf(*this), value);
  reflection.MutableMessage(&limits, FieldOf(*this))->CopyFrom(ToProto(absl::Microseconds(value)));
}

std::string Quota::Format(int64_t value) const {
  if (unit == Unit::kMicroseconds) return absl::FormatDuration(absl::Microseconds(value));
  return unit == Unit::kBytes ? FormatSize(value) : std::to_string(value);
}

Status SetQuota(v1::Limits& limits, std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, '=');
  const auto* quota = std::ranges::find(kQuotas, parts.front(), &Quota::name);
  const int64_t value = quota != kQuotas.end() && parts.size() == 2
                            ? ParseValue(quota->unit, std::string(parts.back()))
                            : 0;
  if (value <= 0) {
    return InvalidArgument(
        "{} is not a limit: write timeout=5m, cpu=30s, memory=2GiB, processes=64, files=4096, "
        "disk=100MiB or output=64KiB",
        Quote(text));
  }
  quota->Set(limits, value);
  return OkStatus();
}

std::string DescribeLimits(const v1::Limits& limits) {
  std::vector<std::string> parts;
  for (const Quota& quota : kQuotas) {
    if (const int64_t value = quota.Get(limits); value != 0)
      parts.push_back(fmt::format("{} {}", quota.name, quota.Format(value)));
  }
  return Join(parts, ", ");
}

std::string DescribeTermination(const v1::Receipt& receipt) {
  const auto* quota =
      std::ranges::find(kQuotas, receipt.outcome().termination(), &Quota::termination);
  if (quota == kQuotas.end()) return "";
  const std::string limit = quota->Format(quota->Get(receipt.limits()));
  if (quota->termination == v1::TERMINATION_TIMED_OUT) return "Timed out after " + limit;
  return fmt::format("Ended past its limit of {} {}", limit, quota->noun);
}

}  // namespace deft
