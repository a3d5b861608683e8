#include "common/base/text.h"

#include <cstdint>
#include <cstring>

#include <fmt/format.h>
#include <re2/re2.h>
#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include "common/base/limits.h"
#include "common/base/status.h"

namespace deft {
namespace {

// The character at `offset`, or a negative number for ill-formed bytes. Advances `offset`.
UChar32 Next(std::string_view text, size_t& offset) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  UChar32 character = 0;
  U8_NEXT(bytes, offset, text.size(), character);  // NOLINT(bugprone-inc-dec-in-conditions)
  return character;
}

bool StartsCharacter(char byte) { return !U8_IS_TRAIL(byte); }

icu::UnicodeString Decode(std::string_view text) {
  return icu::UnicodeString::fromUTF8({text.data(), static_cast<int32_t>(text.size())});
}

std::string Encode(const icu::UnicodeString& text) {
  std::string bytes;
  text.toUTF8String(bytes);
  return bytes;
}

icu::UnicodeString Normalize(const icu::Normalizer2* (*form)(UErrorCode&),
                             const icu::UnicodeString& text) {
  UErrorCode error = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer = form(error);
  CHECK(normalizer != nullptr);
  return normalizer->normalize(text, error);
}

}  // namespace

std::optional<size_t> FindInvalidUtf8(std::string_view bytes) {
  for (size_t offset = 0; offset < bytes.size();) {
    const size_t start = offset;
    if (Next(bytes, offset) < 0) return start;
  }
  return std::nullopt;
}

std::optional<size_t> FindNonText(std::string_view bytes) {
  const size_t nul = bytes.find('\0');
  if (nul == std::string_view::npos) return FindInvalidUtf8(bytes);
  return FindInvalidUtf8(bytes.substr(0, nul)).value_or(nul);
}

std::string ToValidUtf8(std::string_view bytes) { return Encode(Decode(bytes)); }

size_t CountCharacters(std::string_view text) {
  size_t count = 0;
  for (const char byte : text) count += StartsCharacter(byte) ? 1 : 0;
  return count;
}

std::string_view FirstCharacters(std::string_view text, size_t count) {
  size_t end = 0;
  for (; end < text.size() && count > 0; --count) Next(text, end);
  return text.substr(0, end);
}

std::string_view LastCharacters(std::string_view text, size_t count) {
  size_t start = text.size();
  while (start > 0 && count > 0) count -= StartsCharacter(text[--start]) ? 1 : 0;
  return text.substr(start);
}

std::string Abbreviate(std::string_view text, size_t limit) {
  if (FirstCharacters(text, limit).size() == text.size()) return std::string(text);
  return fmt::format("{}…", FirstCharacters(text, limit - 1));
}

std::string_view Trim(std::string_view text) {
  const auto is_space = [](std::string_view character) {
    size_t end = 0;
    return !character.empty() && u_isspace(Next(character, end)) != 0 && end == character.size();
  };
  while (is_space(FirstCharacters(text, 1))) text.remove_prefix(FirstCharacters(text, 1).size());
  while (is_space(LastCharacters(text, 1))) text.remove_suffix(LastCharacters(text, 1).size());
  return text;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t at = 0; (at = text.find(separator)) != std::string_view::npos;) {
    pieces.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::vector<std::string_view> SplitLines(std::string_view text) {
  std::vector<std::string_view> lines = Split(text, '\n');
  if (lines.back().empty()) lines.pop_back();
  for (std::string_view& line : lines) {
    if (line.ends_with('\r')) line.remove_suffix(1);
  }
  return lines;
}

size_t Find(std::string_view text, std::string_view part, size_t from) {
  if (from >= text.size()) return std::string_view::npos;
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to) {
  CHECK(!from.empty());
  std::string result;
  for (size_t at = 0; (at = Find(text, from)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  result.append(text);
  return result;
}

std::string NormalizeNfkc(std::string_view text) {
  return Encode(Normalize(icu::Normalizer2::getNFKCInstance, Decode(text)));
}

std::string ToLower(std::string_view text) {
  return Encode(Decode(text).toLower(icu::Locale::getRoot()));
}

std::string FoldCaseAndForm(std::string_view text) {
  const auto form = icu::Normalizer2::getNFDInstance;
  return Encode(Normalize(form, Normalize(form, Decode(text)).foldCase()));
}

bool HasControlCharacter(std::string_view text) {
  for (size_t offset = 0; offset < text.size();) {
    if (u_isISOControl(Next(text, offset)) != 0) return true;
  }
  return false;
}

std::string EscapeControls(std::string_view bytes, std::string_view keep) {
  std::string result;
  for (size_t offset = 0; offset < bytes.size();) {
    const size_t start = offset;
    const UChar32 character = Next(bytes, offset);
    const std::string_view encoded = bytes.substr(start, offset - start);
    const bool kept = encoded.size() == 1 && keep.find(encoded) != std::string_view::npos;
    if (kept || (character >= 0 && u_isISOControl(character) == 0)) {
      result += encoded;
      continue;
    }
    for (const char byte : encoded) result += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  }
  return result;
}

std::string RevealInvisible(std::string_view text) {
  std::string shown;
  for (size_t at = 0; at < text.size();) {
    const size_t start = at;
    const UChar32 character = Next(text, at);
    const bool is_invisible =
        u_hasBinaryProperty(character, UCHAR_DEFAULT_IGNORABLE_CODE_POINT) != 0 ||
        (u_iscntrl(character) != 0 && character != '\t');
    shown += is_invisible ? fmt::format("<U+{:04X}>", character)
                          : std::string(text.substr(start, at - start));
  }
  return shown;
}

std::string Quote(std::string_view bytes) {
  return fmt::format("\"{}\"", EscapeControls(Abbreviate(bytes, 200)));
}

std::string EscapeMarkup(std::string_view text) {
  return ReplaceAll(ReplaceAll(ReplaceAll(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
}

std::string EscapeAttribute(std::string_view text) {
  return ReplaceAll(EscapeControls(EscapeMarkup(text)), "\"", "&quot;");
}

std::optional<uint64_t> ParseSize(std::string_view text) {
  static const RE2 kSize(R"((\d{1,18}) ?(?:([KMGT])iB)?)");
  uint64_t number = 0;
  std::string unit;
  if (!RE2::FullMatch(text, kSize, &number, &unit)) return std::nullopt;
  const size_t shift = unit.empty() ? 0 : 10 * (std::string_view("KMGT").find(unit) + 1);
  // The bound leaves room to add sizes together.
  return number <= (uint64_t{1} << 60U) >> shift ? std::optional(number << shift) : std::nullopt;
}

std::string FormatSize(uint64_t bytes) {
  for (const auto& [unit, size] : {std::pair("GiB", kGiB), {"MiB", kMiB}, {"KiB", kKiB}}) {
    if (bytes >= size && bytes % size == 0) return fmt::format("{} {}", bytes / size, unit);
  }
  return Plural(bytes, "byte");
}

std::string Plural(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace deft
