// Calls through gRPC's callback API, for coroutines.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>

#include <absl/time/time.h>
#include <grpcpp/client_context.h>
#include <grpcpp/support/client_callback.h>

#include "common/async/notifier.h"
#include "common/async/task.h"
#include "common/rpc/call_options.h"
#include "common/rpc/channel.h"
#include "common/rpc/status.h"

namespace deft {

// A client context that carries a token and a deadline, and is cancelled by a stop.
class CallContext {
 public:
  CallContext(const CallOptions& options, absl::Duration timeout)
      : on_stop_(options.stop, [this] { context_.TryCancel(); }) {
    SetBearerToken(context_, options.token);
    context_.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  }

  grpc::ClientContext* get() { return &context_; }

 private:
  grpc::ClientContext context_;
  std::stop_callback<std::function<void()>> on_stop_;
};

// Awaits a unary call, which `start` begins with the callback that it is given.
inline Task<Status> AwaitCall(std::function<void(std::function<void(grpc::Status)>)> start) {
  Status result;
  Notifier done;
  start([&](const grpc::Status& status) {
    result = FromGrpc(status);
    done.Notify();
  });
  co_await done.Wait();
  co_return result;
}

// A streaming call, with one operation in progress at a time. `Reactor` is a
// grpc::ClientReadReactor or a grpc::ClientBidiReactor. Bind it to a call with the stub, then Start
// it. Once started it must be Finished before it is destroyed.
template <typename Reactor>
class ClientStream : public Reactor, protected Completion {
 public:
  void Start() {
    this->AddHold();
    this->StartCall();
  }

  // False once the stream has ended. Finish says why.
  template <typename Response>
  Task<bool> Read(Response& response) {
    this->StartRead(&response);
    return Await();
  }

  Task<Status> Finish() {
    this->RemoveHold();
    co_await Await();
    co_return status_;
  }

 private:
  void OnReadDone(bool ok) override { Complete(ok); }

  void OnDone(const grpc::Status& status) override {
    status_ = FromGrpc(status);
    Complete(true);
  }

  Status status_;
};

template <typename Response>
using ClientReadStream = ClientStream<grpc::ClientReadReactor<Response>>;

template <typename Request, typename Response>
class ClientBidiStream final : public ClientStream<grpc::ClientBidiReactor<Request, Response>> {
 public:
  // False once the stream has ended. Finish says why.
  Task<bool> Write(const Request& request) {
    this->StartWrite(&request);
    return this->Await();
  }

 private:
  void OnWriteDone(bool ok) override { this->Complete(ok); }
};

}  // namespace deft
