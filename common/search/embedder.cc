#include "common/search/embedder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "common/base/json.h"
#include "common/base/limits.h"
#include "common/base/process.h"
#include "common/base/proto.h"
#include "common/base/token_count.h"
#include "common/http/web.h"

namespace deft {
namespace {

constexpr size_t kDefaultMaxTokens = 256;
constexpr absl::Duration kBatchTimeout = absl::Minutes(2);

// Empty unless it is a list of numbers, of which some are not zero.
Embedding Normalized(const json::value& numbers) {
  Embedding vector;
  for (const json::value& number : ArrayOf(numbers)) {
    if (!number.is_number()) return {};
    vector.push_back(static_cast<float>(number.to_number<double>()));
  }
  const float length =
      std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.F));
  if (!std::isnormal(length)) return {};
  for (float& part : vector) part /= length;
  vector.shrink_to_fit();
  return vector;
}

StatusOr<std::vector<Embedding>> Decode(std::string_view body, size_t count) {
  const json::value reply = ParseJson(body).value_or(nullptr);
  std::vector<Embedding> vectors(count);
  for (const json::value& item : ArrayOf(Member(reply, "data"))) {
    if (const uint64_t place = CountOf(Member(item, "index")); place < count)
      vectors[place] = Normalized(Member(item, "embedding"));
  }
  if (std::ranges::any_of(vectors, &Embedding::empty))
    return Unavailable("its answer does not hold an embedding for each input");
  return vectors;
}

}  // namespace

Embedder::Embedder(v1::EmbeddingsConfig config, std::string api_key, HttpClient& http)
    : config_(std::move(config)),
      api_key_(std::move(api_key)),
      timeout_(DurationOr(config_.timeout(), absl::Seconds(5))),
      http_(http) {}

StatusOr<std::unique_ptr<const Embedder>> Embedder::Create(const v1::EmbeddingsConfig& config,
                                                           HttpClient& http) {
  RETURN_IF_ERROR(Annotate(ServerOfUrl(config.base_url()).status(), "base_url"));
  if (config.model().empty()) return InvalidArgument("model is not set");
  ASSIGN_OR_RETURN(std::string api_key, CredentialFrom(config.api_key_env(), "api_key_env"));
  return std::unique_ptr<const Embedder>(new Embedder(config, std::move(api_key), http));
}

Task<StatusOr<std::vector<Embedding>>> Embedder::Embed(Role role,
                                                       const std::vector<std::string>& texts,
                                                       std::stop_token stop) const {
  const size_t tokens =
      config_.max_input_tokens() > 0 ? config_.max_input_tokens() : kDefaultMaxTokens;
  auto vectors = co_await Request(role, texts, tokens, stop);
  // A text can have four times the tokens that it seems to, and servers refuse one that is too long
  // with all sorts of status. One such skill must not keep the rest from being embedded.
  if (absl::IsOutOfRange(vectors.status()))
    vectors = co_await Request(role, texts, tokens / 4 + 1, stop);
  co_return vectors;
}

Task<StatusOr<std::vector<Embedding>>> Embedder::Request(Role role,
                                                         const std::vector<std::string>& texts,
                                                         size_t max_tokens,
                                                         std::stop_token stop) const {
  const bool is_query = role == Role::kQuery;
  json::array input;
  for (const std::string& text : texts) {
    input.emplace_back(fmt::format("{}{}",
                                   is_query ? config_.query_prefix() : config_.document_prefix(),
                                   FirstTokens(text, max_tokens)));
  }
  const std::string& base = config_.base_url();
  const absl::Duration limit = is_query ? timeout_ : std::max(timeout_, kBatchTimeout);
  HttpRequest request{.url = base.substr(0, base.find_last_not_of('/') + 1) + "/embeddings",
                      .headers = {"Content-Type: application/json"},
                      .body = json::serialize(
                          json::object{{"model", config_.model()}, {"input", std::move(input)}}),
                      .timeouts = {timeout_, limit, limit}};
  if (!api_key_.empty()) request.headers.push_back("Authorization: Bearer " + api_key_);

  std::string body;
  const BodyReader collect = [&](std::string_view bytes) -> StatusOr<bool> {
    if (body.append(bytes).size() > 16 * kMiB) return Unavailable("its answer is over 16 MiB");
    return false;
  };
  CO_ASSIGN_OR_RETURN(const HttpResponse response,
                      co_await http_.Post(request, collect, std::move(stop)));
  if (response.status / 100 == 2) co_return Decode(body, texts.size());
  const bool may_be_too_long =
      std::ranges::count(std::array{400, 413, 422, 500}, response.status) > 0;
  co_return Status(may_be_too_long ? StatusCode::kOutOfRange : StatusCode::kUnavailable,
                   fmt::format("it answered HTTP {}", response.status));
}

}  // namespace deft
