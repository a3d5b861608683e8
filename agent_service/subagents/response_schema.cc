#include "agent_service/subagents/response_schema.h"

#include <exception>
#include <vector>

#include <re2/re2.h>

#define VALIJSON_USE_EXCEPTIONS 1
#include <valijson/adapters/boost_json_adapter.hpp>
#include <valijson/constraint_builder.hpp>
#include <valijson/schema_parser.hpp>
#include <valijson/validator.hpp>

#include "common/base/json.h"
#include "common/base/text.h"

namespace deft::agent {
namespace {

using valijson::adapters::BoostJsonAdapter;

constexpr size_t kMaxFaultsShown = 10;

// The validator's own `pattern` is std::regex, which matches bytes and can take for ever. So that
// keyword is renamed to this one, which is RE2's.
constexpr std::string_view kPatternKeyword = "x-deft-pattern";

StatusOr<std::shared_ptr<const RE2>> CompilePattern(std::string pattern) {
  static const RE2 kEscape(R"(\\u([0-9A-Fa-f]{4}))");
  RE2::GlobalReplace(&pattern, kEscape, R"(\\x{\1})");
  auto regex = std::make_shared<const RE2>(pattern, RE2::Quiet);
  if (regex->ok()) return regex;
  return InvalidArgument("the pattern {} is not one that RE2 takes: {}", Quote(pattern),
                         regex->error());
}

class Pattern final : public valijson::constraints::PolyConstraint {
 public:
  explicit Pattern(std::shared_ptr<const RE2> regex) : regex_(std::move(regex)) {}

  bool validate(const valijson::adapters::Adapter& target, const std::vector<std::string>& context,
                valijson::ValidationResults* results) const override {
    if (!target.isString() || RE2::PartialMatch(target.getString(), *regex_)) return true;
    if (results != nullptr)
      results->pushError(context, fmt::format("It does not match {}.", regex_->pattern()));
    return false;
  }

 private:
  Constraint* cloneInto(void* place) const override { return new (place) Pattern(regex_); }
  size_t sizeOf() const override { return sizeof(Pattern); }

  std::shared_ptr<const RE2> regex_;
};

class PatternBuilder final : public valijson::ConstraintBuilder {
  valijson::constraints::Constraint* make(
      const valijson::adapters::Adapter& pattern) const override {
    return new Pattern(CompilePattern(pattern.getString()).value());
  }
};

// Renames each `pattern`, and removes each `format`. Values, as opposed to schemas, stay as they
// are.
Status Prepare(json::value& schema) {
  if (schema.is_array()) {
    for (json::value& item : schema.get_array()) RETURN_IF_ERROR(Prepare(item));
  }
  if (!schema.is_object()) return OkStatus();
  json::object& keywords = schema.get_object();
  if (keywords.contains("patternProperties") || keywords.contains(kPatternKeyword))
    return InvalidArgument("patternProperties is not supported");
  if (Member(schema, "format").is_string()) keywords.erase("format");
  if (json::value pattern = Member(schema, "pattern"); pattern.is_string()) {
    RETURN_IF_ERROR(CompilePattern(std::string(StringOf(pattern))).status());
    keywords.erase("pattern");
    keywords[kPatternKeyword] = std::move(pattern);
  }
  for (auto& member : keywords) {
    if (member.key() != "const" && member.key() != "enum") RETURN_IF_ERROR(Prepare(member.value()));
  }
  return OkStatus();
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
  RETURN_IF_ERROR(Prepare(document));
  auto schema = std::make_shared<valijson::Schema>();
  try {
    valijson::SchemaParser parser;
    parser.addConstraintBuilder(std::string(kPatternKeyword), new PatternBuilder);
    parser.populateSchema(BoostJsonAdapter(document), *schema);
  } catch (const std::exception& fault) {
    return InvalidArgument("{}", fault.what());
  }
  parsed.schema_ = std::move(schema);
  return parsed;
}

StatusOr<std::string> ResponseSchema::Check(std::string_view answer) const {
  const std::string_view text = Trim(WithoutFence(answer));
  ASSIGN_OR_RETURN(const json::value value, ParseJson(text));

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
