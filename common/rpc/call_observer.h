#pragma once

#include <memory>

#include <grpcpp/support/server_interceptor.h>

namespace deft {

// Gives each call of Deft's own a span, counts and times it, and logs a failure that is ours and
// not the caller's. The handler finds that span in the call's `traceparent` header.
std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> MakeCallObserver();

}  // namespace deft
