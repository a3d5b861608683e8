// Abseil and gRPC number their status codes alike.
#pragma once

#include <string>

#include <grpcpp/support/status.h>

#include "common/base/status.h"
#include "common/base/text.h"

namespace deft {

inline grpc::Status ToGrpc(const Status& status) {
  if (status.ok()) return grpc::Status::OK;
  // The message travels percent-encoded in a header, and clients refuse headers past 8 KiB.
  std::string message = ToValidUtf8(MessageOf(status));
  const bool ascii = CountCharacters(message) == message.size();
  return {static_cast<grpc::StatusCode>(status.code()), Abbreviate(message, ascii ? 2000 : 600)};
}

inline Status FromGrpc(const grpc::Status& status) {
  return {static_cast<StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace deft
