#include "agent_service/subagents/response_schema.h"

#include <algorithm>
#include <exception>
#include <vector>

#define VALIJSON_USE_EXCEPTIONS 1
#include <valijson/adapters/boost_json_adapter.hpp>
#include <valijson/schema_parser.hpp>
#include <valijson/validator.hpp>

#include "common/base/json.h"
#include "common/base/text.h"

namespace deft::agent {
namespace {

using valijson::adapters::BoostJsonAdapter;

constexpr size_t kMaxFaultsShown = 10;

// The validator matches with std::regex, which takes stack in proportion to the text.
constexpr size_t kMaxMatchedBytes = 4'000;

// Removes each `format`, and returns whether any regular expression is left.
bool Prepare(json::value& schema) {
  bool has_patterns =
      Member(schema, "pattern").is_string() || Member(schema, "patternProperties").is_object();
  if (Member(schema, "format").is_string()) schema.get_object().erase("format");
  if (schema.is_object()) {
    for (auto& member : schema.get_object()) has_patterns = Prepare(member.value()) || has_patterns;
  } else if (schema.is_array()) {
    for (json::value& item : schema.get_array()) has_patterns = Prepare(item) || has_patterns;
  }
  return has_patterns;
}

bool HasLongString(const json::value& value) {
  return StringOf(value).size() > kMaxMatchedBytes ||
         std::ranges::any_of(ArrayOf(value), HasLongString) ||
         std::ranges::any_of(ObjectOf(value), [](const auto& member) {
           return member.key().size() > kMaxMatchedBytes || HasLongString(member.value());
         });
}

std::string_view WithoutFence(std::string_view text) {
  text = Trim(text);
  const size_t line_end = text.find('\n');
  if (!text.starts_with("```") || !text.ends_with("```") || line_end == std::string_view::npos)
    return text;
  return text.substr(line_end, text.size() - 3 - line_end);
}

}  // namespace

StatusOr<ResponseSchema> ResponseSchema::Parse(std::string_view text) {
  ASSIGN_OR_RETURN(json::value document, ParseJson(text));
  if (!document.is_object()) return InvalidArgument("a schema is a JSON object");
  ResponseSchema parsed;
  parsed.text_ = json::serialize(document);
  parsed.has_patterns_ = Prepare(document);
  auto schema = std::make_shared<valijson::Schema>();
  try {
    valijson::SchemaParser().populateSchema(BoostJsonAdapter(document), *schema);
  } catch (const std::exception& fault) {
    return InvalidArgument("{}", fault.what());
  }
  parsed.schema_ = std::move(schema);
  return parsed;
}

StatusOr<std::string> ResponseSchema::Check(std::string_view answer) const {
  const std::string_view text = Trim(WithoutFence(answer));
  ASSIGN_OR_RETURN(const json::value value, ParseJson(text));
  if (has_patterns_ && HasLongString(value))
    return InvalidArgument("no string in it may be over 4,000 bytes");
  valijson::ValidationResults results;
  try {
    if (valijson::Validator().validate(*schema_, BoostJsonAdapter(value), &results))
      return std::string(text);
  } catch (const std::exception& fault) {
    return InvalidArgument("the schema cannot be applied: {}", fault.what());
  }
  std::vector<std::string> faults;
  for (valijson::ValidationResults::Error error;
       faults.size() < kMaxFaultsShown && results.popError(error);) {
    faults.push_back(
        Abbreviate(fmt::format("{}: {}", fmt::join(error.context, ""), error.description), 300));
  }
  return InvalidArgument("{}", fmt::join(faults, " "));
}

}  // namespace deft::agent
