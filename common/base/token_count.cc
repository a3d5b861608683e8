#include "common/base/token_count.h"

namespace deft {
namespace {

// In quarters of a token. A character's first byte counts for all of it.
size_t WeightOf(unsigned char byte) { return byte < 0x80 ? 1 : byte >= 0xC0 ? 5 : 0; }

}  // namespace

size_t EstimateTokens(std::string_view text) {
  size_t quarters = 0;
  for (const char byte : text) quarters += WeightOf(byte);
  return (quarters + 3) / 4;
}

std::string_view FirstTokens(std::string_view text, size_t tokens) {
  size_t quarters = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    quarters += WeightOf(text[at]);
    if (quarters > tokens * 4) return text.substr(0, at);
  }
  return text;
}

void AddUsage(v1::Usage& total, const v1::Usage& more) {
  total.set_input_tokens(total.input_tokens() + more.input_tokens());
  total.set_output_tokens(total.output_tokens() + more.output_tokens());
  total.set_cached_input_tokens(total.cached_input_tokens() + more.cached_input_tokens());
  total.set_cache_write_tokens(total.cache_write_tokens() + more.cache_write_tokens());
  total.set_reasoning_tokens(total.reasoning_tokens() + more.reasoning_tokens());
}

}  // namespace deft
