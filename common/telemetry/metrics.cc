#include "common/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace deft {
namespace {

// Never destroyed, since gRPC's threads can outlast main.
prometheus::Registry& AllMetrics() {
  static auto* const kRegistry = new prometheus::Registry;
  return *kRegistry;
}

}  // namespace

Counter::Counter(const std::string& name, const std::string& help)
    : family_(prometheus::BuildCounter().Name(name).Help(help).Register(AllMetrics())) {}

void Counter::Add(const Labels& labels, double amount) const {
  family_.Add(labels).Increment(amount);
}

Gauge::Gauge(const std::string& name, const std::string& help)
    : family_(prometheus::BuildGauge().Name(name).Help(help).Register(AllMetrics())) {}

void Gauge::Add(double amount, const Labels& labels) const {
  family_.Add(labels).Increment(amount);
}

Durations::Durations(const std::string& name, const std::string& help)
    : family_(prometheus::BuildHistogram().Name(name).Help(help).Register(AllMetrics())) {}

void Durations::Add(const Labels& labels, absl::Duration duration) const {
  const prometheus::Histogram::BucketBoundaries bounds = {0.001, 0.005, 0.025, 0.1, 0.25, 1,
                                                          2.5,   10,    30,    120, 600};
  family_.Add(labels, bounds).Observe(absl::ToDoubleSeconds(duration));
}

std::string RenderMetrics() {
  return prometheus::TextSerializer().Serialize(AllMetrics().Collect());
}

}  // namespace deft
