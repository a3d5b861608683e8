#include "sandbox_service/command/output.h"

#include <utility>

#include "common/base/limits.h"

namespace deft::sandbox {
namespace {

// A talkative command may still finish its work. One that writes without end is not waited for.
constexpr uint64_t kMaxDroppedBytes = 64 * kMiB;

}  // namespace

bool OutputRelay::Add(OutputStream stream, std::string_view bytes) {
  if (room_ == 0) {
    dropped_ += bytes.size();
  } else {
    Send(stream, Of(stream).masker.Add(bytes));
  }
  return dropped_ <= kMaxDroppedBytes;
}

void OutputRelay::Send(OutputStream stream, std::string_view masked) {
  const std::string_view kept = masked.substr(0, room_);
  room_ -= kept.size();
  dropped_ += masked.size() - kept.size();
  if (kept.empty()) return;
  Of(stream).hasher.Add(kept);
  v1::ExecuteResponse response;
  v1::Output& output = *response.mutable_output();
  *(stream == OutputStream::kStdout ? output.mutable_stdout() : output.mutable_stderr()) = kept;
  peer_.Write(response);
}

void OutputRelay::Finish(v1::Outcome& outcome) && {
  for (const OutputStream stream : {OutputStream::kStdout, OutputStream::kStderr})
    Send(stream, Of(stream).masker.Finish());
  outcome.set_stdout_digest(std::move(Of(OutputStream::kStdout).hasher).Finish().text());
  outcome.set_stderr_digest(std::move(Of(OutputStream::kStderr).hasher).Finish().text());
  outcome.set_output_bytes_dropped(dropped_);
}

}  // namespace deft::sandbox
