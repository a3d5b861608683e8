#pragma once

#include <functional>
#include <string>

#include <absl/strings/match.h>
#include <absl/time/clock.h>
#include <grpcpp/server_context.h>

#include "common/auth/token.h"
#include "common/base/log.h"
#include "common/rpc/status.h"

namespace deft {

// UNAUTHENTICATED: the call has no good "authorization: Bearer" header.
inline StatusOr<Caller> Authenticate(const grpc::ServerContextBase& context,
                                     const TokenVerifier& tokens) {
  constexpr absl::string_view kScheme = "Bearer ";
  const auto header = context.client_metadata().find("authorization");
  if (header != context.client_metadata().end()) {
    const std::string value(header->second.begin(), header->second.end());
    if (absl::StartsWithIgnoreCase(value, kScheme)) {
      return tokens.Verify(value.substr(kScheme.size()), absl::Now());
    }
  }
  return Unauthenticated("the call needs the header \"authorization: Bearer <token>\"");
}

// Ends a call with `status`. A failure that is ours, not the caller's, is also logged.
inline grpc::Status Conclude(const Status& status) {
  if (absl::IsInternal(status) || absl::IsDataLoss(status)) {
    Log(LogLevel::kError, "a call failed: {}", MessageOf(status));
  }
  return ToGrpc(status);
}

// Runs a blocking handler for the authenticated caller.
inline grpc::Status HandleCall(const grpc::ServerContextBase& context, const TokenVerifier& tokens,
                               const std::function<Status(const Caller&)>& handler) {
  const StatusOr<Caller> caller = Authenticate(context, tokens);
  return Conclude(caller.ok() ? handler(*caller) : caller.status());
}

}  // namespace deft
