#include "common/base/secrets.h"

#include <algorithm>
#include <array>

#include <re2/re2.h>
#include <unicode/utf8.h>

namespace deft {

std::string MaskSecrets(std::string_view text) {
  static const std::array<RE2, 5> kPatterns = {
      RE2(R"((?s)-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----.*?(-----END|$))"),
      RE2(kServiceTokenPattern), RE2(kPasswordPattern),
      RE2(R"((?i)(\b(bearer|basic) +|(api[_-]?key|secret|passw(or)?d|token)\w*(=|: *))[\w+/=.-]{12,})"),
      RE2(R"((?i)\s--?[\w-]*(key|secret|passw(or)?d|token)[ =]['"]?\S{8,}|\s(-u|--user) ['"]?[^\s:]*:\S{3,})")};
  std::string masked(text);
  for (const RE2& pattern : kPatterns) {
    re2::StringPiece match;
    for (size_t from = 0; pattern.Match(masked, from, masked.size(), RE2::UNANCHORED, &match, 1);) {
      const size_t at = match.data() - masked.data();
      from = at + match.size();
      size_t shown = at + 6;
      while (U8_IS_TRAIL(masked[shown])) --shown;
      std::fill(masked.begin() + shown, masked.begin() + from, '*');
    }
  }
  return masked;
}

}  // namespace deft
