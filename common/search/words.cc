#include "common/search/words.h"

#include <algorithm>
#include <string>
#include <unordered_set>

#include <absl/strings/ascii.h>
#include <re2/re2.h>
#include <unicode/uchar.h>
#include <unicode/uscript.h>
#include <unicode/utf8.h>

#include "common/base/text.h"

namespace deft {
namespace {

constexpr std::string_view kCommonWords =
    "a about after all also am an and any are as at be been before but by can could d did do does "
    "don each for from get got had has have he help her here him his how i if in into is it its "
    "just know let like ll m me more much my need no not of on one or our out over please re s she "
    "should so some t than that the their them then there these they this those to too up us use "
    "ve very want was we were what when where which who why will with would you your";

enum class Kind { kGap, kSpaced, kUnspaced };

Kind KindOf(UChar32 character) {
  if (character < 0x80)
    return character > 0 && u_isalnum(character) != 0 ? Kind::kSpaced : Kind::kGap;
  if ((U_GET_GC_MASK(character) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_N_MASK)) == 0)
    return Kind::kGap;
  for (const UScriptCode script : {USCRIPT_HAN, USCRIPT_HIRAGANA, USCRIPT_KATAKANA, USCRIPT_THAI}) {
    if (uscript_hasScript(character, script) != 0) return Kind::kUnspaced;
  }
  return Kind::kSpaced;
}

void VisitRun(std::string_view run, Kind kind, const std::function<void(std::string_view)>& visit) {
  static const auto kCommon = [] {
    const std::vector<std::string_view> words = Split(kCommonWords, ' ');
    return std::unordered_set(words.begin(), words.end());
  }();
  if (kind == Kind::kSpaced && !kCommon.contains(run)) visit(run);
  if (kind != Kind::kUnspaced) return;
  for (std::string_view pair; pair.empty() || run.size() > LastCharacters(pair, 1).size();) {
    pair = FirstCharacters(run, 2);
    visit(pair);
    run.remove_prefix(FirstCharacters(run, 1).size());
  }
}

}  // namespace

void ForEachWord(std::string_view text, const std::function<void(std::string_view)>& visit) {
  const std::string folded = ToLower(NormalizeNfkc(text));
  const std::string_view all = folded;
  Kind kind = Kind::kGap;
  size_t start = 0;
  for (size_t at = 0, next = 0; at < all.size(); at = next) {
    UChar32 character = 0;
    U8_NEXT(folded, next, all.size(), character);  // NOLINT(bugprone-inc-dec-in-conditions)
    if (const Kind found = KindOf(character); found != kind) {
      VisitRun(all.substr(start, at - start), kind, visit);
      kind = found;
      start = at;
    }
  }
  VisitRun(all.substr(start), kind, visit);
}

std::string WithoutAccents(std::string_view word) {
  if (std::ranges::all_of(word, absl::ascii_isascii)) return std::string(word);
  static const RE2 kAccent(R"([\x{300}-\x{36F}])");
  std::string plain = FoldCaseAndForm(word);
  RE2::GlobalReplace(&plain, kAccent, "");
  return plain;
}

}  // namespace deft
