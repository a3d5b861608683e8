// The client's side of a connection.
#pragma once

#include <memory>
#include <string>

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include "common/base/status.h"
#include "deft/v1/config.pb.h"

namespace deft {

// Connects on first use, and again after a failure.
StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const v1::Endpoint& endpoint);

void SetBearerToken(grpc::ClientContext& context, const std::string& token);

}  // namespace deft
