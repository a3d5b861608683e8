// Makes gRPC calls that each send one message, and prints as JSON how long they took.
//
// Its input is {"address", "method", "token", "requests", "calls", "at_once", "pause_ms", "expect",
// "reject"}. The requests are in base64, and are used in turn. A call has failed unless its status
// is OK, a response holds `expect`, and none holds `reject`.
#include <iostream>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

#include <absl/strings/escaping.h>
#include <absl/time/clock.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include "common/base/json.h"

namespace deft::bench {
namespace {

struct Call {
  enum class Stage { kStarting, kReading, kFinishing };

  absl::Time start = absl::Now();
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  Stage stage = Stage::kStarting;
  grpc::ByteBuffer response;
  grpc::Status status;
  std::string received;
};

class Load {
 public:
  explicit Load(json::value job) : job_(std::move(job)), stub_(Connect(Text("address"))) {
    for (const json::value& request : ArrayOf(Member(job_, "requests")))
      absl::Base64Unescape(std::string(StringOf(request)), &requests_.emplace_back());
  }

  json::object Run() {
    const absl::Time start = absl::Now();
    while (begun_ < std::min(Count("at_once"), Count("calls"))) Begin();
    void* tag = nullptr;
    for (bool ok = false; ms_.size() < Count("calls") && queue_.Next(&tag, &ok);)
      Advance(*static_cast<std::unique_ptr<Call>*>(tag), ok);
    return {{"seconds", absl::ToDoubleSeconds(absl::Now() - start)},
            {"ms", ms_},
            {"failures", failures_}};
  }

 private:
  static std::shared_ptr<grpc::Channel> Connect(const std::string& address) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    auto channel = CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
    channel->WaitForConnected(absl::ToChronoTime(absl::Now() + absl::Seconds(10)));
    return channel;
  }

  std::string Text(std::string_view key) const { return std::string(StringOf(Member(job_, key))); }
  uint64_t Count(std::string_view key) const { return CountOf(Member(job_, key)); }

  void Begin() {
    absl::SleepFor(absl::Milliseconds(Count("pause_ms")));
    std::unique_ptr<Call>& call = calls_[begun_] = std::make_unique<Call>();
    call->context.AddMetadata("authorization", "Bearer " + Text("token"));
    call->context.set_deadline(absl::ToChronoTime(absl::Now() + absl::Minutes(5)));
    call->context.set_initial_metadata_corked(true);
    call->stream = stub_.PrepareCall(&call->context, Text("method"), &queue_);
    call->stream->StartCall(nullptr);
    const grpc::Slice request(requests_[begun_++ % requests_.size()]);
    call->stream->WriteLast(grpc::ByteBuffer(&request, 1), {}, &call);
  }

  void Advance(std::unique_ptr<Call>& call, bool ok) {
    if (call->stage == Call::Stage::kFinishing) {
      End(*call);
      call.reset();
      if (begun_ < Count("calls")) Begin();
      return;
    }
    if (grpc::Slice bytes; ok && call->response.DumpToSingleSlice(&bytes).ok())
      call->received.append(bytes.begin(), bytes.end());
    call->stage = ok ? Call::Stage::kReading : Call::Stage::kFinishing;
    if (ok) {
      call->stream->Read(&call->response, &call);
    } else {
      call->stream->Finish(&call->status, &call);
    }
  }

  void End(const Call& call) {
    ms_.emplace_back(absl::ToDoubleMilliseconds(absl::Now() - call.start));
    const auto holds = [&](std::string_view key) {
      return call.received.find(Text(key)) != std::string::npos;
    };
    if (!call.status.ok()) {
      failures_.emplace_back(fmt::format("status {}: {}",
                                         static_cast<int>(call.status.error_code()),
                                         call.status.error_message()));
    } else if (!holds("expect") || (!Text("reject").empty() && holds("reject"))) {
      const size_t tail = std::min<size_t>(call.received.size(), 1'500);
      failures_.emplace_back(absl::CEscape(call.received.substr(call.received.size() - tail)));
    }
  }

  const json::value job_;
  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
  std::vector<std::string> requests_;
  std::vector<std::unique_ptr<Call>> calls_{Count("calls")};
  uint64_t begun_ = 0;
  json::array ms_;
  json::array failures_;
};

}  // namespace
}  // namespace deft::bench

int main() {
  deft::bench::Load load(boost::json::parse(std::string(std::istreambuf_iterator(std::cin), {})));
  std::cout << load.Run() << '\n';
}
