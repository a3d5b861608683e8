#include "common/telemetry/span_exporter.h"

#include <utility>
#include <vector>

#include "common/base/log.h"
#include "common/base/mutex.h"
#include "common/base/process.h"
#include "common/telemetry/metrics.h"

namespace deft {
namespace {

constexpr absl::Duration kInterval = absl::Milliseconds(500);
constexpr size_t kMaxWaitingSpans = 8'192;

struct Outbox {
  Mutex mutex;
  std::optional<double> ratio ABSL_GUARDED_BY(mutex);
  std::vector<otlp::v1::Span> spans ABSL_GUARDED_BY(mutex);
  Counter dropped{"deft_spans_dropped_total", "Spans that did not reach the collector."};
};

// Never destroyed, since gRPC's threads can outlast main.
Outbox& TheOutbox() {
  static auto* const kOutbox = new Outbox;
  return *kOutbox;
}

void SetRatio(std::optional<double> ratio) {
  Outbox& outbox = TheOutbox();
  const MutexLock lock(outbox.mutex);
  outbox.ratio = ratio;
}

std::vector<otlp::v1::Span> TakeSpans() {
  Outbox& outbox = TheOutbox();
  const MutexLock lock(outbox.mutex);
  return std::exchange(outbox.spans, {});
}

}  // namespace

StatusOr<std::unique_ptr<SpanExporter>> SpanExporter::Start(const v1::TelemetryConfig& config,
                                                            std::string_view service) {
  const double ratio = config.has_sample_ratio() ? config.sample_ratio() : 1;
  if (ratio < 0 || ratio > 1) return InvalidArgument("telemetry.sample_ratio must be from 0 to 1");
  if (config.otlp_url().empty()) return nullptr;
  RETURN_IF_ERROR(Annotate(ServerOfUrl(config.otlp_url()).status(), "telemetry.otlp_url"));
  WebRequest post{config.otlp_url(), {"Content-Type: application/x-protobuf"}};
  ASSIGN_OR_RETURN(const std::string token,
                   CredentialFrom(config.otlp_token_env(), "telemetry.otlp_token_env"));
  if (!token.empty()) post.headers.push_back("Authorization: Bearer " + token);
  SetRatio(ratio);
  TheOutbox().dropped.Add({}, 0);
  return std::unique_ptr<SpanExporter>(new SpanExporter(std::move(post), service));
}

SpanExporter::SpanExporter(WebRequest post, std::string_view service) : post_(std::move(post)) {
  otlp::v1::ProcessSpans& process = *blank_.add_processes();
  for (const auto& [key, value] : {std::pair("service.name", std::string(service)),
                                   {"service.version", DEFT_VERSION},
                                   {"service.instance.id", ProcessName()}}) {
    otlp::v1::Attribute& attribute = *process.mutable_resource()->add_attributes();
    attribute.set_key(key);
    attribute.mutable_value()->set_text(value);
  }
  otlp::v1::ProcessSpans::Scope& scope = *process.add_groups()->mutable_scope();
  scope.set_name("deft");
  scope.set_version(DEFT_VERSION);
  ticker_.emplace(kInterval, [this](std::stop_token) { Flush(); });
}

SpanExporter::~SpanExporter() {
  ticker_.reset();
  SetRatio(std::nullopt);
  if (!is_failing_) Flush();
}

std::optional<double> SpanExporter::SampleRatio() {
  Outbox& outbox = TheOutbox();
  const MutexLock lock(outbox.mutex);
  return outbox.ratio;
}

void SpanExporter::Add(otlp::v1::Span span) {
  Outbox& outbox = TheOutbox();
  const MutexLock lock(outbox.mutex);
  if (outbox.spans.size() == kMaxWaitingSpans) {
    outbox.dropped.Add();
  } else if (outbox.ratio) {
    outbox.spans.push_back(std::move(span));
  }
}

void SpanExporter::Flush() {
  std::vector<otlp::v1::Span> spans = TakeSpans();
  if (spans.empty()) return;
  otlp::v1::ExportRequest request = blank_;
  for (otlp::v1::Span& span : spans)
    *request.mutable_processes(0)->mutable_groups(0)->add_spans() = std::move(span);
  post_.body = request.SerializeAsString();
  const Status sent = FetchFromWeb(post_).status();
  if (!sent.ok()) TheOutbox().dropped.Add({}, spans.size());
  if (std::exchange(is_failing_, !sent.ok()) == !sent.ok()) return;
  if (sent.ok()) return Log(LogLevel::kInfo, "spans reach the collector again");
  Log(LogLevel::kWarning, "spans are being dropped, since telemetry.otlp_url fails: {}",
      MessageOf(sent));
}

}  // namespace deft
