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

const google::protobuf::FieldDescriptor* FieldOf(const LimitKind& kind) {
  return v1::Limits::descriptor()->FindFieldByName(std::string(kind.field));
}

// 0 if it is malformed.
int64_t ParseValue(LimitKind::Unit unit, const std::string& text) {
  if (unit == LimitKind::Unit::kBytes) return ParseSize(text).value_or(0);
  if (uint32_t count = 0; unit == LimitKind::Unit::kCount)
    return absl::SimpleAtoi(text, &count) ? count : 0;
  absl::Duration time;
  return absl::ParseDuration(text, &time) ? absl::ToInt64Microseconds(time) : 0;
}

}  // namespace

const std::array<LimitKind, 7> kLimitKinds = {{
    {"timeout", "timeout", LimitKind::Unit::kMicroseconds, v1::TERMINATION_TIMED_OUT,
     "of wall time"},
    {"cpu", "cpu", LimitKind::Unit::kMicroseconds, v1::TERMINATION_CPU_LIMIT, "of CPU time"},
    {"memory", "memory_bytes", LimitKind::Unit::kBytes, v1::TERMINATION_MEMORY_LIMIT, "of memory"},
    {"processes", "processes", LimitKind::Unit::kCount, v1::TERMINATION_PROCESS_LIMIT,
     "processes and threads"},
    {"open_files", "open_files", LimitKind::Unit::kCount, v1::TERMINATION_OPEN_FILE_LIMIT,
     "open files"},
    {"disk", "disk_bytes", LimitKind::Unit::kBytes, v1::TERMINATION_DISK_LIMIT, "of disk"},
    {"output", "output_bytes", LimitKind::Unit::kBytes, v1::TERMINATION_OUTPUT_LIMIT, "of output"},
}};

int64_t LimitKind::Get(const v1::Limits& limits) const {
  const auto& reflection = *v1::Limits::GetReflection();
  if (unit == Unit::kCount) return reflection.GetUInt32(limits, FieldOf(*this));
  if (unit == Unit::kBytes)
    return std::min<uint64_t>(reflection.GetUInt64(limits, FieldOf(*this)), INT64_MAX);
  const auto& time = static_cast<const Duration&>(reflection.GetMessage(limits, FieldOf(*this)));
  return absl::ToInt64Microseconds(absl::Ceil(FromProto(time), absl::Microseconds(1)));
}

void LimitKind::Set(v1::Limits& limits, int64_t value) const {
  const auto& reflection = *v1::Limits::GetReflection();
  if (unit == Unit::kCount) return reflection.SetUInt32(&limits, FieldOf(*this), value);
  if (unit == Unit::kBytes) return reflection.SetUInt64(&limits, FieldOf(*this), value);
  reflection.MutableMessage(&limits, FieldOf(*this))->CopyFrom(ToProto(absl::Microseconds(value)));
}

std::string LimitKind::Format(int64_t value) const {
  if (unit == Unit::kMicroseconds) return absl::FormatDuration(absl::Microseconds(value));
  return unit == Unit::kBytes ? FormatSize(value) : std::to_string(value);
}

Status SetLimit(v1::Limits& limits, std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, '=');
  const auto* kind = std::ranges::find(kLimitKinds, parts.front(), &LimitKind::name);
  const int64_t value = kind != kLimitKinds.end() && parts.size() == 2
                            ? ParseValue(kind->unit, std::string(parts.back()))
                            : 0;
  if (value <= 0) {
    return InvalidArgument(
        "{} is not a limit: write timeout=5m, cpu=30s, memory=2GiB, processes=64, "
        "open_files=4096, disk=100MiB or output=64KiB",
        Quote(text));
  }
  kind->Set(limits, value);
  return OkStatus();
}

std::string DescribeLimits(const v1::Limits& limits) {
  std::vector<std::string> parts;
  for (const LimitKind& kind : kLimitKinds) {
    if (const int64_t value = kind.Get(limits); value != 0)
      parts.push_back(fmt::format("{} {}", kind.name, kind.Format(value)));
  }
  return Join(parts, ", ");
}

std::string DescribeTermination(const v1::Receipt& receipt) {
  const auto* kind =
      std::ranges::find(kLimitKinds, receipt.outcome().termination(), &LimitKind::termination);
  if (kind == kLimitKinds.end()) return "";
  const std::string limit = kind->Format(kind->Get(receipt.limits()));
  if (kind->termination == v1::TERMINATION_TIMED_OUT) return "Timed out after " + limit;
  return fmt::format("Ended past its limit of {} {}", limit, kind->noun);
}

}  // namespace deft
