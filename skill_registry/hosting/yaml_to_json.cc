#include "skill_registry/hosting/yaml_to_json.h"

#include <cmath>

#include <absl/strings/numbers.h>
#include <re2/re2.h>

#include "common/base/text.h"

namespace deft::registry {
namespace {

StatusOr<json::value> TypeOf(const std::string& text) {
  static const RE2 kBoolean("true|True|TRUE|false|False|FALSE");
  static const RE2 kDecimal("([-+]?[0-9]+)");
  static const RE2 kOctal("0o([0-7]+)");
  static const RE2 kHex("0x([0-9a-fA-F]+)");
  static const RE2 kFloat(R"([-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?)");
  static const RE2 kNotFinite(R"([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))");
  if (RE2::FullMatch(text, kBoolean)) return json::value(ToLower(text) == "true");
  if (int64_t whole = 0; RE2::FullMatch(text, kDecimal, &whole) ||
                         RE2::FullMatch(text, kOctal, RE2::Octal(&whole)) ||
                         RE2::FullMatch(text, kHex, RE2::Hex(&whole))) {
    return json::value(whole);
  }
  const auto is = [&](const RE2& form) { return RE2::FullMatch(text, form); };
  if (double number = 0;
      !is(kDecimal) && is(kFloat) && absl::SimpleAtod(text, &number) && std::isfinite(number)) {
    return json::value(number);
  }
  if (is(kFloat) || is(kOctal) || is(kHex) || is(kNotFinite))
    return FailedPrecondition("JSON has no number {}, so it needs quotes", Quote(text));
  return json::value(text);
}

}  // namespace

StatusOr<json::value> YamlToJson(const YamlNode& node) {
  if (node.is_null) return json::value();
  if (node.is_scalar()) return node.is_plain ? TypeOf(node.text) : json::value(node.text);
  json::value whole = node.is_map() ? json::value(json::object()) : json::value(json::array());
  for (const YamlNode& child : node.children) {
    json::value& place =
        node.is_map() ? whole.get_object()[child.key] : whole.get_array().emplace_back(nullptr);
    ASSIGN_OR_RETURN(place, YamlToJson(child));
  }
  return whole;
}

}  // namespace deft::registry
